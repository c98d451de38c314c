import { readFileSync } from "node:fs";
import { gunzipSync } from "node:zlib";

/** What Debezium wrote for one table of test/fixtures/debezium/changes.sql. */
export function captured(table: string, form = "with-schema"): { key?: string; value?: string }[] {
  return gunzipSync(readFileSync(new URL(`../fixtures/debezium/${form}.tsv.gz`, import.meta.url)))
    .toString()
    .split("\n")
    .map((line) => line.split("\t"))
    .filter(([topic]) => topic === `shop.public.${table}`)
    .map(([, key, value]) => ({ key: key || undefined, value: value || undefined }));
}
