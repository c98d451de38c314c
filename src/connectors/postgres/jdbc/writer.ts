// One subtask's writer, which stages its changes in `millrace_staged` in parts of bounded size.
import { randomUUID } from "node:crypto";
import type { Change } from "../../../schema/types.ts";
import { ignore, isMillraceError, type SinkContext, type SinkWriter } from "../../kit/index.ts";
import type { Database } from "../database.ts";
import { Unfit } from "../encode.ts";
import { badRecord } from "../errors.ts";
import { MAX_RECORD_BYTES, TOO_LARGE } from "../options.ts";
import { CHUNK_BYTES, findUnreadable, type Row } from "../rows.ts";
import { stage } from "../staging.ts";
import { quote } from "../table.ts";
import { WEIGHT } from "./apply.ts";
import { assertHeld, readClaim } from "./claim.ts";
import { textWriter } from "./fit.ts";
import type { SinkPlan, Target } from "./target.ts";

export const CHANGES_FORMAT = 1;
/** About what JSON adds to each value. */
const FIELD_BYTES = 8;

/** What one writer has staged between two flushes. Checkpoints hold it. */
export interface ChangeBatch {
  format: number;
  table: [schema: string, table: string];
  columns: string[];
  key: string[];
  changing: boolean;
  writer: string;
  /** Counts from 1. */
  number: number;
  /** May be 0 for a first answer, which an empty result has too. */
  parts: number;
  /** No checkpoint before this one lists the batch. */
  checkpoint: number;
}

/** `owesAnswer` says that the table does not show any checkpoint of this run yet. */
export function changeWriter(
  database: Database,
  target: Target,
  plan: SinkPlan,
  context: SinkContext,
  owesAnswer: boolean,
): SinkWriter<Change, ChangeBatch> {
  const { table, changing } = target;
  const [columns, key] = [target.columns, target.key].map((list) => list.map(({ name }) => name));
  const fields = [...target.columns, WEIGHT];
  const rowOf = rowMaker(target, plan, fields);
  const writer = randomUUID();
  let [number, parts, bytes, lastCheckpoint] = [1, 0, 0, context.restoredId ?? 0];
  let [rows, mustFlush]: [Row[], boolean] = [[], owesAnswer];
  let staging: Promise<void> = Promise.resolve();

  /** The server reads one part while the next is made. */
  async function stageRows(): Promise<void> {
    const [chunk, place] = [
      { columns: fields, rows },
      { writer, number, part: ++parts },
    ];
    [rows, bytes] = [[], 0];
    await staging;
    staging = database
      .transaction("write", context.signal, async (query) => {
        assertHeld(await readClaim(query, table, context, "KEY SHARE"), table, context);
        await stage(query, table, place, chunk, context);
      })
      .catch(async (error) => {
        if (!isMillraceError(error, "BAD_RECORD")) throw error;
        throw (await findUnreadable(database, context.signal, table, chunk)) ?? error;
      });
    staging.catch(ignore);
  }

  return {
    async write(changes) {
      for (const change of changes) {
        const row = rowOf(change);
        rows.push(row);
        bytes += row.bytes;
        if (bytes >= CHUNK_BYTES) await stageRows();
      }
    },
    async flush(at) {
      if (rows.length > 0) await stageRows();
      await staging;
      lastCheckpoint = at?.id ?? lastCheckpoint + 1;
      if (parts === 0 && (!mustFlush || at?.provisional)) return undefined;
      const layout = { format: CHANGES_FORMAT, table: table.name, columns, key, changing };
      const batch = { ...layout, writer, number, parts, checkpoint: lastCheckpoint };
      [number, parts, mustFlush] = [number + 1, 0, false];
      return batch;
    },
  };
}

function rowMaker({ table, columns, key }: Target, plan: SinkPlan, fields: Row["columns"]): (change: Change) => Row {
  const writers = columns.map((column, at) => textWriter(column, plan.columns[at].type));
  return ({ kind, row }) => {
    const texts: Row["texts"] = [];
    let bytes = FIELD_BYTES * fields.length;
    try {
      for (let at = 0; at < columns.length; at++) {
        const value = row[plan.columns[at].name];
        if (value === null && key.includes(columns[at])) throw new Unfit("is NULL, and is part of the key");
        if (value === null && columns[at].notNull) throw new Unfit("is NULL, which the table does not allow");
        const text = value === null ? null : writers[at](value);
        bytes += text?.length ?? 0;
        texts.push(text);
      }
    } catch (error) {
      if (!(error instanceof Unfit)) throw error;
      throw badRecord(table.quoted, row, `column ${quote(columns[texts.length].name)} ${error.message}.`);
    }
    if (bytes > MAX_RECORD_BYTES) throw badRecord(table.quoted, row, `it ${TOO_LARGE}.`);
    texts.push(kind === "insert" ? "1" : "-1");
    return { record: row, columns: fields, shape: "", texts, bytes };
  };
}
