// Runs the console's statements, so that each runs once, in the database shown, and is reported as it really ended.
import { TERM_HEADER } from "../src/protocol/http.ts";
import {
  DEFAULT_DATABASE,
  decodeSessionState,
  LAST_PAGE_HEADER,
  outcomeUnknown,
  SESSION_STATE_HEADER,
  type SessionState,
  sessionStateLost,
} from "../src/protocol/sql.ts";
import type { Column } from "../src/schema/types.ts";
import { ApiError, randomId, request, toApiError } from "./api.ts";

export const MAX_ROWS = 1_000;
const HEARTBEAT_MS = 30_000;
const RETRY_MS = 500;
const PATIENCE_MS = 60_000;

export interface SqlResult {
  columns: Column[];
  rows: string[][];
  /** Whether there were more than `MAX_ROWS`. */
  cut: boolean;
}

interface Page {
  resultType: "NOT_READY" | "PAYLOAD" | "EOS";
  results: { columns: Column[]; data: { fields: string[] }[] };
}

/** One statement on its way. */
export interface Submission {
  statement: string;
  /** Asks the gateway to cancel. The statement ends with SQL_CANCELED only if that came in time. */
  stop: AbortSignal;
  /** Told when the cluster stops answering, and when it answers again. */
  onOutage(isOut: boolean): void;
}

interface OpenSession {
  path: string;
  term: string | null;
}

const ignore = (): void => {};

/** The console's one session at the SQL gateway. It is opened by the first statement, and again after it was lost. */
export class SqlSession {
  #state: SessionState = { database: DEFAULT_DATABASE, customized: false };
  #session: OpenSession | undefined;
  readonly #heartbeat = setInterval(
    () => this.#session && request("POST", `${this.#session.path}/heartbeat`).catch(ignore),
    HEARTBEAT_MS,
  );

  /** Outlives a session, so that a statement that is run again names the same tables. */
  get database(): string {
    return this.#state.database;
  }

  close(): void {
    clearInterval(this.#heartbeat);
  }

  async run(submission: Submission): Promise<SqlResult> {
    const isNew = this.#session === undefined;
    this.#session ??= await this.#open();
    const progress = { mayHaveRun: false };
    try {
      return await this.#runIn(this.#session, submission, progress);
    } catch (caught) {
      const error = toApiError(caught);
      const state = this.#state;
      const lost = error.code === "SQL_SESSION_NOT_FOUND" || error.code === "SQL_SESSION_LOST";
      if (lost) this.#session = undefined;
      if ((lost || error.passing) && progress.mayHaveRun)
        throw new ApiError(outcomeUnknown(lost ? "The session was lost." : error.message), false);
      if (!lost || isNew) throw error;
      if (state.customized) throw new ApiError(sessionStateLost(error.code, state), false);
      return this.run(submission);
    }
  }

  async #open(): Promise<OpenSession> {
    const { database } = this.#state;
    const { value, headers } = await request<{ sessionHandle: string }>("POST", "v2/sessions", { database });
    this.#state = { database, customized: database !== DEFAULT_DATABASE };
    return { path: `v2/sessions/${value.sessionHandle}`, term: headers.get(TERM_HEADER) };
  }

  async #runIn(
    { path, term }: OpenSession,
    { statement, stop, onOutage }: Submission,
    progress: { mayHaveRun: boolean },
  ): Promise<SqlResult> {
    // The page names the operation, so every request can be repeated when its answer is lost.
    const operationHandle = randomId().replace(/^(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-");
    const operation = `${path}/operations/${operationHandle}`;
    const insist = async <T>(method: string, url: string, body?: object): ReturnType<typeof request<T>> => {
      for (const began = Date.now(); ; await new Promise((resolve) => setTimeout(resolve, RETRY_MS))) {
        try {
          const answer = await request<T>(method, url, body);
          onOutage(false);
          return answer;
        } catch (caught) {
          const error = toApiError(caught);
          if (error.passing && error.code !== "NO_LEADER") progress.mayHaveRun = true;
          if (!error.passing || Date.now() - began > PATIENCE_MS) throw error;
          onOutage(true);
          if (!progress.mayHaveRun && stop.aborted) throw stopped();
        }
      }
    };
    if (stop.aborted) throw stopped();
    await insist("POST", `${path}/statements`, { statement, operationHandle, term });
    progress.mayHaveRun = true;
    const cancel = (): void => void insist("POST", `${operation}/cancel`).catch(ignore);
    stop.addEventListener("abort", cancel);
    if (stop.aborted) cancel();
    try {
      let columns: Column[] = [];
      let rows: SqlResult["rows"] = [];
      for (let token = 0; rows.length <= MAX_ROWS; ) {
        // As text, so that no number passes through a double.
        const { value, headers } = await insist<Page>("GET", `${operation}/result/${token}?rowFormat=PLAIN_TEXT`);
        if (value.resultType === "EOS") break;
        if (value.resultType === "NOT_READY") continue;
        token++;
        this.#state = decodeSessionState(headers.get(SESSION_STATE_HEADER)) ?? this.#state;
        columns = value.results.columns;
        rows = rows.concat(value.results.data.map(({ fields }) => fields));
        if (headers.has(LAST_PAGE_HEADER)) break;
      }
      return { columns, rows: rows.slice(0, MAX_ROWS), cut: rows.length > MAX_ROWS };
    } finally {
      stop.removeEventListener("abort", cancel);
      request("DELETE", `${operation}/close`).catch(ignore);
    }
  }
}

function stopped(): ApiError {
  return new ApiError({ code: "SQL_CANCELED", message: "The statement was not sent." }, false);
}
