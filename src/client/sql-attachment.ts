// Keeps a request open at the gateway while a statement runs. If this process dies, the system closes that connection,
// and the gateway frees the statement's slot. If it is merely suspended or slow to read, the connection stays.
import { ignore } from "../base/deferred.ts";
import { ATTACH_WAIT_MS } from "../protocol/sql.ts";
import type { ClusterHttp } from "./http.ts";

/** A statement that is answered sooner is spared the request. */
const DELAY_MS = 100;

export interface Attachment {
  /** Does not wait out the delay. */
  begin(): void;
  end(): void;
}

/** `operation` is the path of a statement that has been submitted. */
export function attach(http: ClusterHttp, operation: string): Attachment {
  let phase: "waiting" | "attached" | "ended" = "waiting";
  const hold = async (): Promise<void> => {
    const call = { method: "POST", path: `${operation}/attach`, waitMs: ATTACH_WAIT_MS, background: true } as const;
    while (phase === "attached") if ((await http.call<{ ended: boolean }>(call)).value.ended) return;
  };
  const begin = (): void => {
    if (phase !== "waiting") return;
    phase = "attached";
    hold().catch(ignore);
  };
  const timer = setTimeout(begin, DELAY_MS).unref();
  return {
    begin,
    end() {
      phase = "ended";
      clearTimeout(timer);
    },
  };
}
