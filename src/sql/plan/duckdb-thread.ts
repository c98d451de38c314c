// DuckDB for code that cannot wait: a job is built, and a row computed, in one call. DuckDB's own calls are asynchronous,
// so it runs in a thread, which starts when it is first needed. It reads no file.
import { createRequire } from "node:module";
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from "node:worker_threads";
import { OWN_THREADS } from "../../base/own-threads.ts";
import type { Value } from "../../schema/values.ts";

interface Request {
  sql: string;
  parameters: string[];
}

/** The parts that DuckDB's nested types have. */
interface Types {
  keyType: Types;
  valueType: Types;
  entryNames: readonly string[];
  entryTypes: readonly Types[];
}

export class DuckFailure extends Error {
  /** Such as `Binder` or `Conversion`. */
  readonly kind: string;
  /** A count of bytes. */
  readonly position: number | undefined;

  constructor(kind: string, message: string, position?: string) {
    super(message);
    this.kind = kind;
    this.position = position === undefined ? undefined : Number(position);
  }
}

let link: { port: MessagePort; answered: Int32Array } | undefined;

/** The rows of the last statement in `sql`. */
export function askDuckDb(sql: string, ...parameters: string[]): Value[][] {
  link ??= start();
  Atomics.store(link.answered, 0, 0);
  link.port.postMessage({ sql, parameters } satisfies Request);
  while (Atomics.load(link.answered, 0) === 0) Atomics.wait(link.answered, 0, 0);
  const answer: Value[][] | string = receiveMessageOnPort(link.port)?.message;
  if (typeof answer !== "string") return answer;
  const from = answer.indexOf('{"exception_type"');
  if (from < 0) throw new DuckFailure("SQL", answer);
  const { exception_type: kind, exception_message: message, position } = JSON.parse(answer.slice(from));
  throw new DuckFailure(kind, message, position);
}

function start(): NonNullable<typeof link> {
  const { port1, port2 } = new MessageChannel();
  const answered = new Int32Array(new SharedArrayBuffer(4));
  const library = createRequire(import.meta.url).resolve("@duckdb/node-api");
  const thread = new Worker(`(${serve})(require("node:worker_threads").workerData, require)`, {
    eval: true,
    execArgv: [],
    workerData: { port: port2, answered, library },
    transferList: [port2],
  });
  OWN_THREADS.add(thread);
  thread.unref();
  return { port: port1, answered };
}

/** The thread's program. It is copied from its text, so it uses no import. */
function serve(
  { port, answered, library }: { port: MessagePort; answered: Int32Array; library: string },
  load: NodeJS.Require,
): void {
  const plain = (value: unknown, type: Partial<Types> = {}): unknown => {
    if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : value;
    if (typeof value !== "object" || value === null) return value;
    const parts = value as Record<string, never>;
    const kind = value.constructor.name.slice("DuckDB".length, -"Value".length);
    if (kind === "List" || kind === "Array")
      return (parts.items as unknown[]).map((item) => plain(item, type.valueType));
    if (kind === "Map")
      return (parts.entries as Record<string, unknown>[]).map((entry) => [
        plain(entry.key, type.keyType),
        plain(entry.value, type.valueType),
      ]);
    if (kind === "Struct") return type.entryNames?.map((name, at) => plain(parts.entries[name], type.entryTypes?.[at]));
    if (kind === "Interval") return [parts.months, parts.days, plain(parts.micros)];
    if (kind === "Blob") return Buffer.from(parts.bytes).toString("latin1");
    if (!/^(Decimal|Date|Time(NS)?|Timestamp.*)$/.test(kind)) return String(value);
    return plain(parts.value ?? parts.days ?? parts.micros ?? parts.nanos ?? parts.millis ?? parts.seconds);
  };
  const opened = (async () => {
    const { DuckDBInstance }: typeof import("@duckdb/node-api") = load(library);
    const instance = await DuckDBInstance.create(":memory:", {
      autoinstall_known_extensions: "false",
      autoload_known_extensions: "false",
      threads: "1",
      temp_directory: "",
    });
    const connection = await instance.connect();
    await connection.run(`SET GLOBAL TimeZone = 'UTC'; SET GLOBAL errors_as_json = true;
      SET enable_external_access = false; SET lock_configuration = true`);
    return connection;
  })();
  opened.catch(() => {});
  port.on("message", async ({ sql, parameters }: Request) => {
    try {
      const result = await (await opened).runAndReadAll(sql, parameters.length > 0 ? parameters : undefined);
      const types = result.columnTypes() as Partial<Types>[];
      port.postMessage(result.getRows().map((row) => row.map((value, at) => plain(value, types[at]))));
    } catch (error) {
      port.postMessage(String((error as Error).message));
    }
    Atomics.store(answered, 0, 1);
    Atomics.notify(answered, 0);
  });
}
