// Runs statements at the SQL gateway, so that none runs twice or in another database than its author chose.
import { randomUUID } from "node:crypto";
import { ignore } from "../base/deferred.ts";
import { badArgument, isMillraceError, MillraceError } from "../base/errors.ts";
import { show } from "../base/show.ts";
import { parseJson } from "../formats/json/parse.ts";
import {
  DEFAULT_DATABASE,
  decodeSessionState,
  FETCH_WAIT_MS,
  LAST_PAGE_HEADER,
  outcomeUnknown,
  type Parameter,
  SESSION_STATE_HEADER,
  type SessionState,
  sessionStateLost,
} from "../protocol/sql.ts";
import type { Column } from "../schema/types.ts";
import type { ClusterHttp } from "./http.ts";
import { attach } from "./sql-attachment.ts";

const HEARTBEAT_MS = 30_000;
/** A smaller last page is left for the gateway to drop, which saves a request. */
const CLOSED_ABOVE_ROWS = 1_000;
const MAX_RENEWALS = 3;

export interface SqlPage {
  /** Whether the result has rows to show. False for a statement that answers with a mere OK. */
  hasContent: boolean;
  columns: Column[];
  /** The rows, as the gateway's JSON has them. */
  rows: { fields: unknown[] }[];
}

interface PageReply {
  resultType: "NOT_READY" | "PAYLOAD" | "EOS";
  resultKind: string;
  results: { columns: Column[]; data: SqlPage["rows"] };
}

/** A session that the gateway has opened. It lasts as long as its leader's `term` at most. */
interface OpenSession {
  path: string;
  term: string;
  state: SessionState;
}

/** A client's one session at the SQL gateway. It is opened by the first statement, and again after it was lost. */
export class SqlSession {
  readonly #http: ClusterHttp;
  #session: Promise<OpenSession> | undefined;
  #heartbeat: NodeJS.Timeout | undefined;
  /** Outlives a session, so that a statement that is submitted again names the same tables. */
  #database: string = DEFAULT_DATABASE;

  constructor(http: ClusterHttp) {
    this.#http = http;
  }

  /** Yields one page at least. Leaving the loop early, or aborting `signal`, cancels the statement. */
  async *run(statement: string, values: readonly unknown[] = [], signal?: AbortSignal): AsyncGenerator<SqlPage> {
    if (typeof statement !== "string" || !Array.isArray(values)) {
      throw badArgument(
        `sql() was given ${show(statement)} and ${show(values)}.`,
        "Pass the statement as text, and its parameters as an array.",
      );
    }
    const params = values.map(toParameter);
    for (let renewals = 0; ; renewals++) {
      const opening = this.#open();
      const session = await opening;
      const progress = { mayHaveRun: false };
      try {
        return yield* this.#runIn(session, { statement, params }, progress, signal);
      } catch (error) {
        if (!isMillraceError(error)) throw error;
        const lost = error.code === "SQL_SESSION_NOT_FOUND" || error.code === "SQL_SESSION_LOST";
        const lostWithQuery = error.code === "SQL_QUERY_LOST" && session.term !== this.#http.term;
        if ((lost || lostWithQuery) && this.#session === opening) this.#session = undefined;
        if (progress.mayHaveRun && error.code === "CLUSTER_UNAVAILABLE")
          throw outcomeUnknown(error.message, error.code);
        if (!lost) throw error;
        if (progress.mayHaveRun) throw outcomeUnknown("The session was lost, as when the leader changes.");
        if (session.state.customized) throw sessionStateLost(error.code, session.state);
        if (renewals === MAX_RENEWALS) throw error;
      }
    }
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    const session = await this.#session;
    if (session) await this.#http.call({ method: "DELETE", path: session.path, once: true });
  }

  async *#runIn(
    session: OpenSession,
    request: { statement: string; params: Parameter[] },
    progress: { mayHaveRun: boolean },
    signal?: AbortSignal,
  ): AsyncGenerator<SqlPage> {
    const operationHandle = randomUUID();
    const path = `${session.path}/operations/${operationHandle}`;
    signal?.throwIfAborted();
    await this.#http.call({
      method: "POST",
      path: `${session.path}/statements`,
      body: () => ({ ...request, operationHandle, term: session.term }),
      unanswered: () => {
        progress.mayHaveRun = true;
      },
    });
    progress.mayHaveRun = true;
    const cancel = (): void => void this.#http.call({ method: "POST", path: `${path}/cancel` }).catch(ignore);
    signal?.addEventListener("abort", cancel);
    if (signal?.aborted) cancel();
    const attachment = attach(this.#http, path);
    let needsClosing = true;
    try {
      for (let token = 0, next = this.#fetch(path, token); ; ) {
        const { value, headers } = await next;
        if (value.resultType === "EOS") return;
        const last = headers[LAST_PAGE_HEADER] !== undefined;
        if (value.resultType === "PAYLOAD") token++;
        if (!last) attachment.begin();
        // The next page is on its way while this one is read.
        if (!last) next = this.#fetch(path, token);
        if (value.resultType === "NOT_READY") continue;
        const hasContent = value.resultKind !== "SUCCESS";
        // A query's page may have been fetched ahead, and so be older than a USE that has run since.
        if (!hasContent) {
          session.state = decodeSessionState(headers[SESSION_STATE_HEADER]) ?? session.state;
          this.#database = session.state.database;
        }
        needsClosing = !last || value.results.data.length > CLOSED_ABOVE_ROWS;
        yield { hasContent, columns: value.results.columns, rows: value.results.data };
        if (last) return;
      }
    } finally {
      attachment.end();
      signal?.removeEventListener("abort", cancel);
      if (needsClosing) await this.#http.call({ method: "DELETE", path: `${path}/close`, once: true }).catch(ignore);
    }
  }

  #fetch(
    operation: string,
    token: number,
  ): Promise<{ value: PageReply; term: string; headers: Record<string, unknown> }> {
    const page = this.#http.call<PageReply>({
      method: "GET",
      path: `${operation}/result/${token}`,
      waitMs: FETCH_WAIT_MS,
      parse: parseJson,
    });
    page.catch(ignore);
    return page;
  }

  #open(): Promise<OpenSession> {
    if (this.#session) return this.#session;
    const database = this.#database;
    const opening = this.#http
      .call<{ sessionHandle: string }>({ method: "POST", path: "/v2/sessions", body: () => ({ database }) })
      .then(({ value, term }) => ({
        path: `/v2/sessions/${value.sessionHandle}`,
        term,
        state: { database, customized: database !== DEFAULT_DATABASE },
      }));
    this.#session = opening;
    opening.catch(() => {
      if (this.#session === opening) this.#session = undefined;
    });
    this.#heartbeat ??= setInterval(() => this.#keepAlive().catch(ignore), HEARTBEAT_MS).unref();
    return opening;
  }

  /** A session that is like a new one may expire: the next statement opens another. */
  async #keepAlive(): Promise<void> {
    const session = await this.#session;
    if (session?.state.customized)
      await this.#http.call({ method: "POST", path: `${session.path}/heartbeat`, once: true });
  }
}

function toParameter(value: unknown, index: number): Parameter {
  if (value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") return Number.isFinite(value) ? value : { type: "double", text: `${value}` };
  if (typeof value === "bigint") return { type: "bigint", text: `${value}` };
  if (value instanceof Date && !Number.isNaN(value.getTime())) return { type: "timestamp", text: `${value.getTime()}` };
  if (value instanceof Uint8Array) return { type: "bytes", text: Buffer.from(value).toString("base64") };
  throw new MillraceError("SQL_BAD_PARAMETERS", {
    message: `Parameter ${index + 1} is ${show(value)}.`,
    fix: "Give null, a boolean, a number, a bigint, text, a Date or a Uint8Array.",
  });
}
