// The queries of Nexmark in streaming SQL, for the benchmark and for the test that checks their answers.
export const seconds = (count) => `INTERVAL '${count}' SECOND`;
const tumble = (table, time = "dateTime") => `TABLE(TUMBLE(TABLE ${table}, DESCRIPTOR(${time}), ${seconds(10)}))`;
const MILLRACE = {
  tumble,
  hopping: `TABLE(HOP(TABLE bid, DESCRIPTOR(dateTime), ${seconds(2)}, ${seconds(10)}))`,
  sessions: `TABLE(SESSION(TABLE bid PARTITION BY bidder, DESCRIPTOR(dateTime), ${seconds(10)}))`,
  day: "DATE_FORMAT(dateTime, 'yyyy-MM-dd')",
  minute: "DATE_FORMAT(dateTime, 'HH:mm')",
  folder: (index) => `SPLIT_INDEX(url, '/', ${index})`,
};

const OPEN_BIDS = "auction A, bid B WHERE A.id = B.auction AND B.dateTime BETWEEN A.dateTime AND A.expires";
const RANKS = ["price < 10000", "price >= 10000 AND price < 1000000", "price >= 1000000"];
const counts = (what, name) =>
  [
    `count(${what}) AS total_${name}`,
    ...RANKS.map((rank, at) => `count(${what}) FILTER (WHERE ${rank}) AS rank${at + 1}_${name}`),
  ].join(", ");
const STATISTICS = `${counts("*", "bids")}, ${counts("DISTINCT bidder", "bidders")}, ${counts("DISTINCT auction", "auctions")}`;
const CHANNEL_ID = "(&|^)channel_id=([^&]*)";

/** All but q12, in a dialect that spells windows and a few functions in its own way. */
export const queriesIn = ({ tumble, hopping, sessions, day, minute, folder }) => ({
  q0: "SELECT auction, bidder, price, dateTime, extra FROM bid",
  q1: "SELECT auction, bidder, 0.908 * price AS price, dateTime, extra FROM bid",
  q2: "SELECT auction, price FROM bid WHERE mod(auction, 123) = 0",
  q3: `SELECT P.name, P.city, P.state, A.id FROM auction AS A INNER JOIN person AS P ON A.seller = P.id
    WHERE A.category = 10 AND (P.state = 'OR' OR P.state = 'ID' OR P.state = 'CA')`,
  q4: `SELECT Q.category, avg(Q.final) FROM (SELECT max(B.price) AS final, A.category FROM ${OPEN_BIDS} GROUP BY A.id, A.category) Q
    GROUP BY Q.category`,
  q5: `SELECT AuctionBids.auction, AuctionBids.num FROM (
      SELECT auction, count(*) AS num, window_start AS starttime, window_end AS endtime FROM ${hopping}
      GROUP BY auction, window_start, window_end) AS AuctionBids
    JOIN (SELECT max(num) AS maxn, starttime, endtime FROM (
        SELECT count(*) AS num, window_start AS starttime, window_end AS endtime FROM ${hopping}
        GROUP BY auction, window_start, window_end) AS CountBids
      GROUP BY starttime, endtime) AS MaxBids
    ON AuctionBids.starttime = MaxBids.starttime AND AuctionBids.endtime = MaxBids.endtime AND AuctionBids.num >= MaxBids.maxn`,
  q6: `SELECT seller, avg(price) OVER (PARTITION BY seller ORDER BY dateTime ROWS BETWEEN 10 PRECEDING AND CURRENT ROW) FROM (
      SELECT A.seller, B.price, B.dateTime, row_number() OVER (PARTITION BY A.id, A.seller ORDER BY B.price DESC, B.dateTime) AS rownum
      FROM ${OPEN_BIDS}) WHERE rownum <= 1`,
  q7: `SELECT B.auction, B.price, B.bidder, B.dateTime, B.extra FROM bid B
    JOIN (SELECT max(price) AS maxprice, window_end AS dateTime FROM ${tumble("bid")} GROUP BY window_start, window_end) B1
    ON B.price = B1.maxprice WHERE B.dateTime BETWEEN B1.dateTime - ${seconds(10)} AND B1.dateTime`,
  q8: `SELECT P.id, P.name, P.starttime FROM (
      SELECT id, name, window_start AS starttime, window_end AS endtime FROM ${tumble("person")} GROUP BY id, name, window_start, window_end) P
    JOIN (SELECT seller, window_start AS starttime, window_end AS endtime FROM ${tumble("auction")} GROUP BY seller, window_start, window_end) A
    ON P.id = A.seller AND P.starttime = A.starttime AND P.endtime = A.endtime`,
  q9: `SELECT * EXCLUDE (rownum) FROM (
      SELECT A.*, B.auction, B.bidder, B.price, B.dateTime AS bid_dateTime, B.extra AS bid_extra,
        row_number() OVER (PARTITION BY A.id ORDER BY B.price DESC, B.dateTime ASC) AS rownum FROM ${OPEN_BIDS})
    WHERE rownum <= 1`,
  q10: `SELECT auction, bidder, price, dateTime, extra, ${day} AS dt, ${minute} AS hm FROM bid`,
  q11: `SELECT bidder, count(*) AS bid_count, window_start AS starttime, window_end AS endtime FROM ${sessions}
    GROUP BY bidder, window_start, window_end`,
  q13: "SELECT B.auction, B.bidder, B.price, B.dateTime, S.value FROM bid B JOIN side_input S ON mod(B.auction, 10000) = S.key",
  q14: `SELECT auction, bidder, 0.908 * price AS price,
      CASE WHEN hour(dateTime) >= 8 AND hour(dateTime) <= 18 THEN 'dayTime'
        WHEN hour(dateTime) <= 6 OR hour(dateTime) >= 20 THEN 'nightTime' ELSE 'otherTime' END AS bidTimeType,
      dateTime, extra, length(extra) - length(replace(extra, 'c', '')) AS c_counts
    FROM bid WHERE 0.908 * price > 1000000 AND 0.908 * price < 50000000`,
  q15: `SELECT ${day} AS "day", ${STATISTICS} FROM bid GROUP BY ${day}`,
  q16: `SELECT channel, ${day} AS "day", max(${minute}) AS "minute", ${STATISTICS} FROM bid GROUP BY channel, ${day}`,
  q17: `SELECT auction, ${day} AS "day", ${counts("*", "bids")}, min(price) AS min_price, max(price) AS max_price,
      avg(price) AS avg_price, sum(price) AS sum_price FROM bid GROUP BY auction, ${day}`,
  q18: `SELECT auction, bidder, price, channel, url, dateTime, extra FROM (
      SELECT *, row_number() OVER (PARTITION BY bidder, auction ORDER BY dateTime DESC) AS rank_number FROM bid) WHERE rank_number <= 1`,
  q19: `SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY auction ORDER BY price DESC, dateTime) AS rank_number FROM bid)
    WHERE rank_number <= 10`,
  q20: `SELECT auction, bidder, price, channel, url, B.dateTime, B.extra, itemName, description, initialBid, reserve,
      A.dateTime AS auction_dateTime, expires, seller, category, A.extra AS auction_extra
    FROM bid AS B INNER JOIN auction AS A ON B.auction = A.id WHERE A.category = 10`,
  q21: `SELECT auction, bidder, price, channel,
      CASE WHEN lower(channel) = 'apple' THEN '0' WHEN lower(channel) = 'google' THEN '1' WHEN lower(channel) = 'facebook' THEN '2'
        WHEN lower(channel) = 'baidu' THEN '3' ELSE regexp_extract(url, '${CHANNEL_ID}', 2) END AS channel_id
    FROM bid WHERE regexp_extract(url, '${CHANNEL_ID}', 2) <> '' OR lower(channel) IN ('apple', 'google', 'facebook', 'baidu')`,
  q22: `SELECT auction, bidder, price, channel, ${folder(3)} AS dir1, ${folder(4)} AS dir2, ${folder(5)} AS dir3 FROM bid`,
});

export const QUERIES = queriesIn(MILLRACE);

/** q12 goes by the time of processing, so DuckDB has no answer to it. */
export const Q12 = `SELECT bidder, count(*) AS bid_count, window_start AS starttime, window_end AS endtime
  FROM ${tumble("bid", "p_time")} GROUP BY bidder, window_start, window_end`;
