// The SQL console: a statement, and what became of it.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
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
  /** Whether there were more than `MAX_ROWS`. */
  cut: boolean;
}

type Run =
  | { phase: "idle" | "stopped" }
  | { phase: "running"; stop: AbortController }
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
    try {
      const result = await firstRows(session.run(statement, [], stop.signal));
      last.current.running = false;
      setRun({ phase: "done", result, elapsedMs: performance.now() - began, tooLate: stop.signal.aborted });
    } catch (caught) {
      const error = toApiError(caught);
      last.current = undefined;
      setRun(stop.signal.aborted && error.code === "SQL_CANCELED" ? { phase: "stopped" } : { phase: "failed", error });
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
        <Result {...run} />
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

async function firstRows(pages: AsyncIterable<SqlPage>): Promise<SqlResult> {
  let columns: Column[] = [];
  let rows: string[][] = [];
  for await (const page of pages) {
    columns = page.columns;
    rows = rows.concat(page.rows.map(({ fields }) => fields as string[]));
    if (rows.length > MAX_ROWS) break;
  }
  return { columns, rows: rows.slice(0, MAX_ROWS), cut: rows.length > MAX_ROWS };
}

function Result({ result: { columns, rows, cut }, elapsedMs }: { result: SqlResult; elapsedMs: number }): VNode {
  const size = cut ? `The first ${whole(MAX_ROWS)} rows` : plural(rows.length, "row");
  return (
    <Card title="Result" note={<span role="status">{`${size} in ${duration(elapsedMs)}`}</span>}>
      <Table
        head={columns.map(({ name }) => name)}
        numeric={columns.flatMap(({ logicalType }, at) => (NUMERIC.test(logicalType.type) ? [at] : []))}
        rows={rows}
      />
    </Card>
  );
}
