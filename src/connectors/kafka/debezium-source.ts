// A 'kafka' table in the format 'debezium-json' that has a primary key, and so keeps its rows by it.
import { isUtf8 } from "node:buffer";
import { type ChangesOf, debeziumUpserts, deleteOfKey } from "../../formats/debezium.ts";
import { notJson } from "../../formats/errors.ts";
import { parseJson, parseWithNumberTexts } from "../../formats/json/parse.ts";
import type { Upsert } from "../../schema/keyed-change.ts";
import { type DeclaredTable, isOn, storedColumns, type TableSource, withTableAdvice } from "../kit/index.ts";
import { keyedSource, type Metadata, NOT_TEXT, type Outcome, rawMessages, type UpsertsOf } from "./keyed-source.ts";

const FORMAT = "debezium-json";

const UNORDERED_TRUNCATE: Outcome = {
  cause: "is a TRUNCATE, but Kafka does not tell which changes in the other partitions came before it",
  excerpt: "",
  fix: "Capture the table anew into a topic with one partition, or empty it with DELETE from then on.",
  isLoss: true,
};

export function debeziumSource(table: DeclaredTable, key: string[], metadata: Metadata): TableSource {
  const skipsBadRows = isOn(table, `${FORMAT}.ignore-parse-errors`);
  const messages = rawMessages(table, skipsBadRows);
  const source = keyedSource(table, metadata, messages, skipsBadRows, (): UpsertsOf => {
    const changesOf = debeziumUpserts(storedColumns(table), key);
    return (message, context) => {
      if (message.value === null) {
        // Compaction may have removed the delete ahead of a tombstone. One whose key is not the table's says nothing.
        const made = message.key && parsed(message.key, changesOf, deleteOfKey);
        return Array.isArray(made) ? made : [];
      }
      const made = parsed(message.value, changesOf, (value) => value);
      if (!Array.isArray(made) || made[0]?.kind !== "clear") return made;
      return Promise.resolve(messages.splits(context)).then(({ length }) => (length > 1 ? UNORDERED_TRUNCATE : made));
    };
  });
  return { skipsBadRows, changes: "upserts", source: withTableAdvice(source, FORMAT) };
}

function parsed(bytes: Buffer, changesOf: ChangesOf<Upsert>, eventOf: (value: unknown) => unknown): Outcome {
  if (!isUtf8(bytes)) return NOT_TEXT;
  const text = bytes.toString();
  let exact: unknown;
  try {
    return changesOf(eventOf(parseJson(text)), () => {
      exact ??= eventOf(parseWithNumberTexts(text));
      return exact;
    });
  } catch (error) {
    if (error instanceof SyntaxError) return notJson(text, error);
    throw error;
  }
}
