// The SQL console: a statement, and what became of it.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { DISPLAYED_ROWS_KEPT, NetRows } from "../src/client/net-rows.ts";
import { type SqlPage, SqlSession } from "../src/client/sql-session.ts";
import type { Column } from "../src/schema/types.ts";
import { ApiError, toApiError } from "./api.ts";
import { duration, plural, whole } from "./format.ts";
import { Card, Empty, Failure, Table } from "./parts.tsx";
import { gatewayLink } from "./sql-link.ts";

const MAX_ROWS = 1_000;
const NUMERIC = /^(TINYINT|SMALLINT|INTEGER|BIGINT|FLOAT|DOUBLE|DECIMAL)$/;
/** The usual limit between the two clicks of a double click. */
const DOUBLE_PRESS_MS = 500;
const NOT_SENT = new ApiError({ code: "SQL_CANCELED", message: "The statement was not sent." }, false);

interface SqlResult {
  columns: Column[];
  rows: string[][];
  /** Which rows these are, if there were more than `MAX_ROWS`. */
  cut: false | "first" | "latest";
}

type Run =
  | { phase: "idle" }
  /** `live` is a continuous query's result so far. */
  | { phase: "running"; stop: AbortController; live?: SqlResult }
  | { phase: "stopped"; live?: SqlResult }
  | { phase: "done"; result: SqlResult; elapsedMs: number; tooLate: boolean }
  | { phase: "failed"; error: ApiError };

export function SqlConsole(): VNode {
  const [run, setRun] = useState<Run>({ phase: "idle" });
  const [isOut, setOut] = useState(false);
  const [session] = useState(() => new SqlSession(gatewayLink(setOut)));
  // Not state: a second press may come before the page has been drawn again.
  const last = useRef<{ statement: string; began: number; running: boolean } | undefined>(undefined);
  useEffect(() => () => session.abandon(), []);
  const start = async (statement: string): Promise<void> => {
    const began = performance.now();
    const before = last.current;
    // A quick statement has ended before the second press of two.
    if (before?.running || (before?.statement === statement && began - before.began < DOUBLE_PRESS_MS)) return;
    const stop = new AbortController();
    last.current = { statement, began, running: true };
    setOut(false);
    setRun({ phase: "running", stop });
    let live: SqlResult | undefined;
    try {
      const result = await firstRows(session.run(statement, [], stop.signal), (latest) => {
        live = latest;
        setRun({ phase: "running", stop, live });
      });
      last.current.running = false;
      setRun({ phase: "done", result, elapsedMs: performance.now() - began, tooLate: stop.signal.aborted });
    } catch (caught) {
      const error = toApiError(caught);
      last.current = undefined;
      setRun(
        stop.signal.aborted && error.code === "SQL_CANCELED" ? { phase: "stopped", live } : { phase: "failed", error },
      );
    }
  };
  return (
    <>
      <div class="heading">
        <h1>SQL</h1>
        <p class="muted">
          Current database: <code>{session.database}</code>
        </p>
      </div>
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void start(`${new FormData(event.currentTarget).get("statement")}`);
        }}
      >
        <textarea
          name="statement"
          aria-label="Statement"
          rows={7}
          required
          spellcheck={false}
          placeholder="SELECT origin, avg(delay) FROM 'flights.json' GROUP BY 1"
          onKeyDown={(event) => {
            if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat)
              event.currentTarget.form?.requestSubmit();
          }}
        />
        <div class="spread">
          <span class="muted">One statement at a time. Ctrl+Enter runs it.</span>
          <div class="buttons">
            {run.phase === "running" && (
              <button type="button" onClick={() => run.stop.abort(NOT_SENT)}>
                Stop
              </button>
            )}
            <button
              type="submit"
              class="primary"
              disabled={run.phase === "running"}
              onClick={(event) => event.detail > 1 && event.preventDefault()}
              onKeyDown={(event) => event.repeat && event.key === "Enter" && event.preventDefault()}
            >
              Run
            </button>
          </div>
        </div>
      </form>
      {run.phase === "running" && isOut && (
        <div class="notice warn" role="status">
          The cluster does not answer. This page keeps asking what became of the statement, and does not run it twice.
        </div>
      )}
      {run.phase === "done" && run.tooLate && (
        <div class="notice warn" role="status">
          Stop came too late. The statement ran to its end.
        </div>
      )}
      {run.phase === "failed" ? (
        <Failure error={run.error} />
      ) : run.phase === "done" ? (
        <Result result={run.result} when={`in ${duration(run.elapsedMs)}`} />
      ) : run.phase !== "idle" && run.live ? (
        <Result result={run.live} when={run.phase === "running" ? "so far" : "when it was stopped"} />
      ) : (
        <Card title="Result">
          <Empty>
            {
              {
                idle: "Rows appear here. Try SHOW TABLES.",
                running: "Running…",
                stopped: "Stopped. Nothing was changed.",
              }[run.phase]
            }
          </Empty>
        </Card>
      )}
    </>
  );
}

/** A continuous query is read to its end, and `changed` gets the rows that its changes add up to. */
async function firstRows(pages: AsyncIterable<SqlPage>, changed: (live: SqlResult) => void): Promise<SqlResult> {
  let columns: Column[] = [];
  let rows: string[][] = [];
  const net = new NetRows(DISPLAYED_ROWS_KEPT);
  let live: SqlResult | undefined;
  for await (const page of pages) {
    columns = page.columns;
    if (page.flow) {
      net.apply(page.rows);
      const latest = net.latest(MAX_ROWS).map(({ fields }) => fields as string[]);
      live = { columns, rows: latest, cut: net.size > latest.length && "latest" };
      changed(live);
      continue;
    }
    rows = rows.concat(page.rows.map(({ fields }) => fields as string[]));
    if (rows.length > MAX_ROWS) break;
  }
  return live ?? { columns, rows: rows.slice(0, MAX_ROWS), cut: rows.length > MAX_ROWS && "first" };
}

function Result({ result: { columns, rows, cut }, when }: { result: SqlResult; when: string }): VNode {
  const size = cut ? `The ${cut} ${whole(rows.length)} rows` : plural(rows.length, "row");
  return (
    <Card title="Result" note={<span role="status">{`${size} ${when}`}</span>}>
      <Table
        head={columns.map(({ name }) => name)}
        numeric={columns.flatMap(({ logicalType }, at) => (NUMERIC.test(logicalType.type) ? [at] : []))}
        rows={rows}
      />
    </Card>
  );
}
