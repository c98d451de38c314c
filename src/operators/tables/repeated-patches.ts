// Lets a table that is kept by key take patches from a source that may repeat a stretch of its changes.
import { MillraceError } from "../../base/errors.ts";
import { show } from "../../base/show.ts";
import type { KeyedLogic } from "../../runtime/keyed-logic.ts";
import { KEY, type KeyedChange, OP, Op } from "../../schema/keyed-change.ts";
import { type Row, weighted } from "./rows.ts";

/** What a key's state has in the place of its row's weight, once the key has had a patch. */
const PATCHED = 2;
const DELETED = 0;

/**
 * A patch that comes again may find its row deleted. It can be dropped, since that delete comes again too. To tell it
 * from a patch whose row was never read, a key that has had a patch is remembered beyond its delete.
 */
export function withRepeatedPatches(logic: KeyedLogic, name: string): KeyedLogic {
  return {
    ...logic,
    onRecord(record, context) {
      const op = (record as KeyedChange)[OP];
      const mark = (context.state as Row | undefined)?.[0];
      if (op === Op.PATCH && mark === undefined) throw neverRead(name, (record as KeyedChange)[KEY]);
      if (mark === DELETED) {
        if (op !== Op.PUT) return undefined;
        context.clear();
      }
      const changes = logic.onRecord(record, context);
      if (op === Op.PATCH || mark === PATCHED || mark === DELETED)
        context.state = op === Op.REMOVE ? [DELETED] : weighted(context.state as Row, PATCHED);
      return changes;
    },
  };
}

function neverRead(name: string, key: unknown): MillraceError {
  return new MillraceError("CAPTURE_BROKEN", {
    message: `An update of the row ${show(key)} of ${name} leaves out a large value, and no earlier change has given that row.`,
    summary: `An update of ${name} leaves out a large value that no earlier change has given.`,
    fix: "Read the changes from their snapshot on. If the topic is compacted, set REPLICA IDENTITY FULL and take a new snapshot.",
  });
}
