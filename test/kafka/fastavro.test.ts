// Another implementation reads the Avro that Millrace writes, and writes what Millrace reads.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { declare } from "../../src/connectors/test-support.ts";
import { bareAvro } from "../../src/formats/avro/avro.ts";
import { schemaOfRow } from "../../src/formats/avro/table-schema.ts";
import { FASTAVRO_PYTHON } from "../services/install.ts";
import { describeWith } from "../services/programs.ts";

const PEER = `
import io, json, sys
from datetime import date, datetime, time, timezone
from decimal import Decimal
from fastavro import schemaless_reader, schemaless_writer

own = {
    "ids": [2**63 - 1, -2**63, 2**53 + 1, None, -1],
    "price": Decimal("-1234567890123456789012345678.0000000001"),
    "name": "Zo\\u00eb \\U0001f600",
    "blob": b"\\x00\\xff",
    "ratio": 0.5,
    "born": date(1, 1, 1),
    "opens": time(23, 59, 59, 999000),
    "closes": time(0, 0, 0, 1),
    "sent": datetime(1969, 12, 31, 23, 59, 59, 999000, timezone.utc),
    "seen": datetime(2026, 2, 3, 4, 5, 6, 123456, timezone.utc),
    "wall": datetime(2026, 2, 3, 4, 5, 6, 7),
    "stock": {"a": {"count": 2**62 + 1, "open": True}, "b": None},
}
schema = json.loads(sys.argv[1])
read = schemaless_reader(io.BytesIO(sys.stdin.buffer.read()), schema)
assert read == own, read
schemaless_writer(sys.stdout.buffer, schema, own)
`;

const ROW = {
  ids: [2n ** 63n - 1n, -(2n ** 63n), 2n ** 53n + 1n, null, -1],
  price: "-1234567890123456789012345678.0000000001",
  name: "Zoë 😀",
  blob: Uint8Array.of(0, 255),
  ratio: 0.5,
  born: "0001-01-01",
  opens: "23:59:59.999",
  closes: "00:00:00.000001",
  sent: "1969-12-31T23:59:59.999Z",
  seen: "2026-02-03T04:05:06.123456Z",
  wall: "2026-02-03T04:05:06.000007",
  stock: { a: { count: 2n ** 62n + 1n, open: true }, b: null },
};

describeWith(["fastavro"], "fastavro", () => {
  test("it reads a table's row, and writes one that the table reads", async () => {
    const { columns } = declare(
      `(ids ARRAY<BIGINT>, price DECIMAL(38, 10), name STRING NOT NULL, blob BYTES, ratio FLOAT, born DATE, opens TIME(3),
        closes TIME(6), sent TIMESTAMP_LTZ(3), seen TIMESTAMP_LTZ(6), wall TIMESTAMP(6),
        stock MAP<STRING, ROW<count BIGINT, open BOOLEAN>>)`,
      { connector: "blackhole" },
    );
    const fields = columns.map(({ name, logicalType }) => ({ name, fieldType: logicalType }));
    const row = { type: "ROW", nullable: false, fields };
    const schema = schemaOfRow(row, true);
    const format = bareAvro(schema, { row, derivedSchema: () => schema });
    const input = (await format.encoder({}))(ROW);
    const written = execFileSync(FASTAVRO_PYTHON, ["-c", PEER, schema], { input, env: { TZ: "UTC" } });
    expect((await format.decoder({}))(written)).toEqual(ROW);
  });
});
