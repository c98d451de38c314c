// The console's way to the SQL gateway, for the session that it shares with the client.
import type { Call } from "../src/client/http.ts";
import type { GatewayLink, GatewayReply } from "../src/client/sql-session.ts";
import { TERM_HEADER } from "../src/protocol/http.ts";
import { ApiError, request, toApiError } from "./api.ts";

const RETRY_MS = 500;
const PATIENCE_MS = 60_000;

/** `onOutage` is told when the cluster stops answering, and when it answers again. */
export function gatewayLink(onOutage: (isOut: boolean) => void): GatewayLink {
  let term = "";
  async function call<T>({ method, path, body, once, unanswered }: Call): Promise<GatewayReply<T>> {
    // Without a session there is no statement to ask after, so the user hears of the trouble at once.
    const repeats = !once && path !== "/v2/sessions";
    for (const began = Date.now(); ; await new Promise((resolve) => setTimeout(resolve, RETRY_MS))) {
      try {
        const { value, headers } = await request<T>(method, path.slice(1), body?.() as object | undefined);
        onOutage(false);
        term = headers.get(TERM_HEADER) ?? term;
        const named: Record<string, string> = {};
        headers.forEach((text, name) => {
          named[name] = text;
        });
        return { value, term, headers: named };
      } catch (caught) {
        const error = toApiError(caught);
        if (!error.passing || !repeats) throw error;
        if (error.code !== "NO_LEADER") unanswered?.(term);
        if (Date.now() - began > PATIENCE_MS)
          throw new ApiError({ code: "CLUSTER_UNAVAILABLE", message: error.message, fix: error.fix }, true);
        onOutage(true);
      }
    }
  }
  // As text, so that no number passes through a double.
  return { term: () => term, call, page: (path) => call({ method: "GET", path: `${path}?rowFormat=PLAIN_TEXT` }) };
}
