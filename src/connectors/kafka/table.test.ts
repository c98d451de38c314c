import { expect, test } from "vitest";
import { csvMessages } from "../../formats/table-messages.ts";
import { csvWriter } from "../../formats/table-text.ts";
import { tableText } from "../../sql/catalog/show-table.ts";
import { parseStatement } from "../../sql/syntax/statement.ts";
import { failure } from "../file-source/test-support.ts";
import { csvDialectOf } from "../kit/index.ts";
import { connectorOf } from "../registry.ts";
import { declare } from "../test-support.ts";

const BASE = { connector: "kafka", topic: "t", "properties.bootstrap.servers": "localhost:9092", format: "json" };
const JAAS = "properties.sasl.jaas.config";
const SASL = { ...BASE, "properties.security.protocol": "SASL_SSL", "properties.sasl.mechanism": "PLAIN" };

test("a table with secrets is planned without them, and shows their names", () => {
  const table = declare("(a INT)", {
    ...SASL,
    "properties.bootstrap.servers": `\${secret:HOSTS}`,
    [JAAS]: `\${secret:JAAS}`,
  });
  expect(connectorOf(table).source(table).source.bounded).toBe(false);
  expect(connectorOf(table).sink(table).changes).toBe(false);
  expect(tableText(table)).toContain(`'\${secret:JAAS}'`);
});

test("a password that is typed in place is in no text and in no error", async () => {
  const jaas = 'PlainLoginModule required username="ann" password="hunter2";';
  const texts = [
    tableText(declare("(a INT)", { ...SASL, [JAAS]: jaas })),
    await failure(() => declare("(a INT)", { ...BASE, [JAAS]: jaas })),
    await failure(() => declare("(a INT)", { ...SASL, [JAAS]: 'password="hunter2"' })),
    await failure(() => declare("(a INT)", { ...BASE, "properties.bootstrap.servers": "kafka://ann:hunter2@host" })),
    await failure(() => parseStatement("CREATE TABLE t (a INT) WITH ('password' = hunter2)")),
    await failure(() => parseStatement("CREATE TABLE t (a INT) WITH ('password' = 'a'hunter2'b')")),
  ];
  expect(texts.filter((text) => /hunter2|no error/.test(text))).toEqual([]);
});

test.each([
  [{ topic: `\${secret:TOPIC}` }, /cannot hold a secret/],
  [{ [JAAS]: `\${secret:MILLRACE_SECURITY_TOKEN}` }, /cluster's own/],
  [{ "scan.startup.mode": "group-offsets" }, /properties.group.id/],
  [{ "scan.startup.mode": "timestamp" }, /go together/],
  [{ "value.format": "csv" }, /both 'format' and 'value.format'/],
  [{ "value.csv.null-literal": "" }, /does not belong to the format 'json'/],
  [{ "key.fields": "b" }, /no stored column/],
])("%o is refused", async (options, expected) => {
  expect(await failure(() => declare("(a INT)", { ...BASE, ...options }))).toMatch(expected);
});

test("a message in CSV keeps NULL, empty text and quotes apart", async () => {
  const table = declare("(a STRING, b STRING, c STRING, n INT)", { ...BASE, format: "csv" });
  const row = { a: null, b: "", c: ' "x",\ny', n: 7 };
  const read = await csvMessages(table.columns, csvDialectOf(table));
  expect(read(csvWriter(table.columns, csvDialectOf(table))(row))).toEqual([row]);
  expect(read("a,b")).toMatchObject({ cause: "has 2 fields, but the table has 4" });
});

const KEYED = "(a INT PRIMARY KEY NOT ENFORCED, b INT)";
const OAUTH = { ...SASL, "properties.sasl.mechanism": "OAUTHBEARER" };
const TOKEN_URL = "properties.sasl.oauthbearer.token.endpoint.url";

test.each([
  ["(a INT)", {}, /needs a PRIMARY KEY/],
  [KEYED, { "scan.startup.mode": "latest-offset" }, /no option 'scan.startup.mode'/],
  [KEYED, { "value.format": "debezium-json" }, /cannot be 'debezium-json'/],
  [KEYED, { "key.fields-prefix": "k_" }, /EXCEPT_KEY/],
  [KEYED, { "key.fields-prefix": "k_", "value.fields-include": "EXCEPT_KEY" }, /column a lacks/],
  [KEYED, { "key.format": "raw" }, /one column of STRING or BYTES/],
  [KEYED, { "key.csv.null-literal": "" }, /does not belong to the format 'json'/],
  [KEYED, OAUTH, /go together/],
  [KEYED, { ...OAUTH, [TOKEN_URL]: "https://localhost/token" }, /no clientId and clientSecret/],
])("upsert-kafka refuses %s with %o", async (columns, options, expected) => {
  const { format, ...given } = { ...BASE, "key.format": "json", "value.format": "json", ...options };
  expect(await failure(() => declare(columns, { ...given, connector: "upsert-kafka" }))).toMatch(expected);
});
