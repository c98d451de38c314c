// Turns a checkpoint's net changes into one message for each key.
import type { Change, Row } from "../../schema/types.ts";
import type { Sink, SinkWriter } from "../kit/index.ts";

/** Without a row, it is a tombstone. */
export interface KeyedMessage {
  key: Buffer;
  value: Uint8Array | null;
  row?: Row;
}

export interface RowEncoder {
  key(row: Row): Promise<Buffer>;
  value(row: Row): Promise<Uint8Array>;
}

const TOMBSTONES_AT_ONCE = 1_024;

export function upsertSink(
  messages: Sink<KeyedMessage>,
  encoderOf: (directory: string) => Promise<RowEncoder>,
): Sink<Change> {
  return {
    ...messages,
    async open(context) {
      const encoder = await encoderOf(context.directory);
      return new UpsertWriter(await messages.open(context), encoder);
    },
  };
}

/** Deletes come first, so a delete is the half of an update until the checkpoint shows that no insert has its key. */
class UpsertWriter implements SinkWriter<Change, unknown> {
  readonly #messages: SinkWriter<KeyedMessage, unknown>;
  readonly #encoder: RowEncoder;
  /** The bytes of the keys that have had a delete and no insert, as Latin-1. No row is held. */
  readonly #deleted = new Set<string>();

  constructor(messages: SinkWriter<KeyedMessage, unknown>, encoder: RowEncoder) {
    this.#messages = messages;
    this.#encoder = encoder;
  }

  async write(changes: Change[]): Promise<void> {
    const messages: KeyedMessage[] = [];
    for (const { kind, row } of changes) {
      const key = await this.#encoder.key(row);
      if (kind === "delete") this.#deleted.add(key.toString("latin1"));
      else {
        if (this.#deleted.size > 0) this.#deleted.delete(key.toString("latin1"));
        messages.push({ key, value: await this.#encoder.value(row), row });
      }
    }
    await this.#messages.write(messages);
  }

  async flush(): Promise<unknown> {
    const tombstones: KeyedMessage[] = [];
    for (const key of this.#deleted) {
      if (tombstones.push({ key: Buffer.from(key, "latin1"), value: null }) === TOMBSTONES_AT_ONCE)
        await this.#messages.write(tombstones.splice(0));
    }
    this.#deleted.clear();
    await this.#messages.write(tombstones);
    return this.#messages.flush?.();
  }

  async close(): Promise<void> {
    await this.#messages.close?.();
  }
}
