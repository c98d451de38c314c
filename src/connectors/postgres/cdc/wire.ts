// A connection whose messages are read as bytes. The client library logs in, and is then left out: it would make an
// object of every row, and read on however far the job is behind.
import type { Duplex } from "node:stream";
import { ignore } from "../../kit/index.ts";
import type { Database } from "../database.ts";
import { explain } from "../errors.ts";

export const COPY_DATA = 0x64;
export const READY = 0x5a;
export const HEADER_BYTES = 5;
const ERROR = 0x45;
/** The socket is not read while this much waits. */
const BUFFERED_BYTES = 512 * 1024;

/** The snapshot and the log must spell values alike. A policy that hides rows from the snapshot is an error. */
const SETTINGS = `SET TIME ZONE 0; SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET extra_float_digits = 3;
  SET bytea_output = hex; SET client_encoding = 'UTF8'; SET search_path = pg_catalog, public; SET row_security = off;
  SET statement_timeout = 0; SET idle_session_timeout = 0`;

export class Wire {
  readonly #socket: Duplex;
  readonly #place: string;
  readonly #signal: AbortSignal;
  readonly #end: () => void;
  #chunks: Buffer[] = [];
  #bytes = 0;
  /** How many bytes it takes to go on. */
  #needed = HEADER_BYTES;
  #failure: unknown;
  #wake: () => void = ignore;

  private constructor(socket: Duplex, place: string, signal: AbortSignal, end: () => void) {
    this.#socket = socket;
    this.#place = place;
    this.#signal = signal;
    this.#end = end;
    signal.addEventListener("abort", this.close);
    socket.removeAllListeners("data").on("data", (chunk: Buffer) => {
      this.#chunks.push(chunk);
      this.#bytes += chunk.length;
      if (this.#bytes >= Math.max(this.#needed, BUFFERED_BYTES)) socket.pause();
      if (this.#bytes >= this.#needed) this.#wake();
    });
    socket.on("error", this.fail).on("close", () => this.fail(new Error("Connection terminated unexpectedly")));
  }

  /** `parameters` are those of a URL. */
  static async open(database: Database, parameters: string, signal: AbortSignal): Promise<Wire> {
    const { socket, place, end } = await database.socket(parameters, SETTINGS, signal);
    return new Wire(socket, place, signal, end);
  }

  /** Whether the job is behind, so that silence says nothing of the server. */
  get isBehind(): boolean {
    return this.#bytes >= this.#needed;
  }

  query(sql: string): void {
    this.send("Q", Buffer.from(`${sql}\0`));
  }

  /** Runs a command, and passes over its rows. */
  async run(sql: string): Promise<void> {
    this.query(sql);
    for (;;) {
      const bytes = await this.read();
      for (let at = 0; at < bytes.length; at = endOf(bytes, at)) {
        if (bytes[at] === READY) return;
        this.check(bytes, at);
      }
    }
  }

  send(kind: string, body: Buffer): void {
    const head = Buffer.from(`${kind}0000`);
    head.writeUInt32BE(body.length + 4, 1);
    if (!this.#socket.destroyed) this.#socket.write(Buffer.concat([head, body]));
  }

  /** Gives one whole message or more, which the caller may change. Each is a byte, its length from there on, and a body. */
  async read(): Promise<Buffer> {
    for (;;) {
      this.#signal.throwIfAborted();
      const whole = this.#bytes >= this.#needed && this.#takeWhole();
      if (whole) return whole;
      if (this.#failure) throw explain(this.#failure, this.#place);
      this.#socket.resume();
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  /** Throws if the message at this offset is an error. */
  check(bytes: Buffer, at: number): void {
    if (bytes[at] !== ERROR) return;
    const parts = bytes.toString("utf8", at + HEADER_BYTES, endOf(bytes, at)).split("\0");
    const field = (letter: string): string | undefined => parts.find((part) => part[0] === letter)?.slice(1);
    const details = { code: field("C"), detail: field("D"), routine: field("R") };
    throw explain(Object.assign(new Error(field("M")), details), this.#place);
  }

  readonly fail = (error: unknown): void => {
    this.#failure ??= error;
    this.#wake();
  };

  readonly close = (): void => {
    this.#signal.removeEventListener("abort", this.close);
    this.fail(new Error("Connection terminated"));
    this.#end();
  };

  #takeWhole(): Buffer | undefined {
    const bytes = this.#chunks.length === 1 ? this.#chunks[0] : Buffer.concat(this.#chunks);
    let at = 0;
    while (at + HEADER_BYTES <= bytes.length && endOf(bytes, at) <= bytes.length) at = endOf(bytes, at);
    this.#chunks = at < bytes.length ? [bytes.subarray(at)] : [];
    this.#bytes = bytes.length - at;
    this.#needed = this.#bytes < HEADER_BYTES ? HEADER_BYTES : endOf(bytes, at) - at;
    this.#socket.resume();
    return at > 0 ? bytes.subarray(0, at) : undefined;
  }
}

/** Where the message that starts at this offset ends. */
export function endOf(bytes: Buffer, at: number): number {
  return at + 1 + ((bytes[at + 1] << 24) | (bytes[at + 2] << 16) | (bytes[at + 3] << 8) | bytes[at + 4]);
}
