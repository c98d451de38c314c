// `postgresTableSink`: keeps a PostgreSQL table equal to a result, one checkpoint at a time.
import type { Change } from "../../../schema/types.ts";
import {
  badArgument,
  isMillraceError,
  MillraceError,
  type ResultSink,
  type Rule,
  type Sink,
  type SinkContext,
  show,
  z,
} from "../../kit/index.ts";
import { Database, type Query } from "../database.ts";
import { checkedTableName, namesOf, type PostgresOptions, UPSERT_RULES } from "../options.ts";
import { resumeRun } from "../receipts.ts";
import { discard } from "../staging.ts";
import { endCommits, inTurn } from "../task-commits.ts";
import { SETTINGS } from "./apply.ts";
import { claimTable, dropClaim, readClaim } from "./claim.ts";
import { commitBatches } from "./commit.ts";
import { describeTarget, type SinkPlan, type Target } from "./target.ts";
import { type ChangeBatch, changeWriter } from "./writer.ts";

const OWNER = "postgresTableSink()";

/** The table that `postgresTableSink` keeps equal to a result. */
export interface PostgresTableSinkOptions extends PostgresOptions {
  /** The columns that identify a row. Defaults to the table's primary key, and else to the whole row. */
  key?: string | readonly string[];
  /** With `"replace"`, the job's first answer takes the place of all rows that the table has, whoever wrote them. */
  existingRows?: "replace";
}

const RULES: Record<keyof PostgresTableSinkOptions, Rule> = { ...UPSERT_RULES, existingRows: z.enum(["replace"]) };

/**
 * Keeps a table equal to a result. Each checkpoint's inserts, updates and deletes are one transaction, made exactly once.
 *
 * @example
 * revenue.write("out", postgresTableSink({ url: secret("SHOP_URL"), table: "revenue" }));
 */
export function postgresTableSink<const Key extends PostgresTableSinkOptions["key"] = never>(
  options: PostgresTableSinkOptions & { key?: Key },
): ResultSink<NoInfer<Key>> {
  const table = checkedTableName(OWNER, options, RULES);
  const database = new Database(options.url, OWNER);
  const key = namesOf(options.key);
  return {
    destination: table.join("."),
    sinkFor(result) {
      const names = result.columns.map(({ name }) => name);
      const unknown = key?.find((name) => !names.includes(name));
      if (unknown !== undefined)
        throw badArgument(
          `The key of ${OWNER} names ${show(unknown)}, which is no column of the result.`,
          `Name some of ${names.join(", ")}.`,
        );
      const replacing = { replaces: options.existingRows === "replace", replaceOption: 'existingRows: "replace"' };
      return tableSink(database, { ...result, table, folds: false, key, ...replacing });
    },
  };
}

export function tableSink(database: Database, plan: SinkPlan): Sink<Change> {
  const withTarget = <R>({ signal }: SinkContext, work: (query: Query, target: Target) => Promise<R>): Promise<R> =>
    database.transaction("write", signal, async (query) => work(query, await describeTarget(query, plan)));

  const sink: Sink<Change, ChangeBatch> = {
    check: (context) =>
      withTarget(context, async (query, target) => {
        await query(SETTINGS);
        await claimTable(query, target, plan, context);
        await resumeRun(query, target.table.name[0], context.runId);
      }),
    open: (context) =>
      withTarget(context, async (query, target) => {
        const claim = await readClaim(query, target.table, context, "KEY SHARE");
        return changeWriter(database, target, plan, context, claim !== undefined && claim.checkpoint === undefined);
      }),
    committer: {
      commit: (batches, context) =>
        inTurn(
          context.signal,
          batches.map(({ writer }) => writer),
          () => database.transaction("write", context.signal, (query) => commitBatches(query, batches, plan, context)),
        ).catch((error) => {
          if (!isMillraceError(error, "BAD_RECORD")) throw error;
          throw new MillraceError("BAD_RECORD", {
            message: error.message,
            fix: "The changes wait in millrace_staged. Remove the conflict or relax the constraint, and resume the job.",
          });
        }),
    },
    sweepsById: true,
    sweep: (context) => withTarget(context, (query, { table }) => discard(query, table, context)),
    finish: (context) =>
      withTarget(context, async (query, { table }) => {
        // With the claim gone, no replaced attempt can stage anything behind this sweep.
        await dropClaim(query, table, context);
        await discard(query, table, context);
        await endCommits(query, table.name[0], "finished", context);
      }),
    release: (end, context) =>
      withTarget(context, (query, { table }) => endCommits(query, table.name[0], end, context)),
  };
  return sink as Sink<Change>;
}
