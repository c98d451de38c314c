CREATE TABLE clicks (page STRING, visitor INT) WITH (
  'connector' = 'datagen', 'rows-per-second' = '1000', 'number-of-rows' = '12000',
  'fields.page.length' = '1', 'fields.visitor.min' = '1', 'fields.visitor.max' = '5000'
);

SELECT page, count(*) AS views, count(DISTINCT visitor) AS visitors
FROM clicks
GROUP BY page
ORDER BY views DESC, page
LIMIT 3;
