// Gets, creates, replaces and watches the cluster's ConfigMap.
import type { IncomingMessage } from "node:http";
import { assert } from "../../base/assert.ts";
import type { Stop } from "../../base/clock.ts";
import { ignore } from "../../base/deferred.ts";
import { isMillraceError } from "../../base/errors.ts";
import type { Scope } from "../../base/scope.ts";
import { Connection, MAX_REPLY_BYTES, parseJson, type Reply } from "./connection.ts";
import { badReply, connectionError, refusal, type Status, type Target, type Verb } from "./errors.ts";

/** The fields that we use. Any others are written back as they came. */
export interface ConfigMap {
  metadata: { uid: string; resourceVersion: string; labels?: Record<string, string> };
  data?: Record<string, string>;
  binaryData?: Record<string, string>;
}

/** Someone else wrote first. If `resent`, that may have been our own first try. */
export interface Outrun {
  resent: boolean;
}

export interface WatchEvents {
  opened(): void;
  /** Takes the object's new state, and returns whether to go on. */
  changed(object: ConfigMap): boolean;
}

// How long one watch lasts, so that the server lets go of a watch whose client has vanished.
const WATCH_SECONDS = 300;

/** The four calls that we make, all on one ConfigMap. */
export class ConfigMapClient {
  readonly target: Target;
  readonly #connection: Connection;
  readonly #collection: string;
  readonly #silenceMs: number;

  constructor(scope: Scope, target: Target, deadlineMs: number) {
    this.target = target;
    this.#connection = new Connection(scope, target.credentials, deadlineMs);
    this.#collection = `/api/v1/namespaces/${target.namespace}/configmaps`;
    this.#silenceMs = 2 * deadlineMs;
  }

  /** Reads the ConfigMap. With no resourceVersion in the request, the server answers with the most recent state. */
  async get(): Promise<ConfigMap | undefined> {
    const reply = await this.#connection.send({ method: "GET", path: `${this.#collection}/${this.target.name}` });
    return isAbsent(reply) ? undefined : this.#object("get", reply);
  }

  async create(labels: Record<string, string>, data: Record<string, string>): Promise<ConfigMap | Outrun> {
    const metadata = { name: this.target.name, labels };
    const body = JSON.stringify({ apiVersion: "v1", kind: "ConfigMap", metadata, data });
    const reply = await this.#connection.send({ method: "POST", path: this.#collection, body });
    return reply.code === 409 ? { resent: reply.resent } : this.#object("create", reply);
  }

  /** Writes the ConfigMap only if it is still `base`. */
  async replace(base: ConfigMap, data: Record<string, string>): Promise<ConfigMap | Outrun> {
    assert(base.metadata.resourceVersion !== "", "a PUT without a resourceVersion would overwrite anything");
    // One empty item ends the tracking of who owns which field, which would repeat every key in every reply.
    const body = JSON.stringify({ ...base, metadata: { ...base.metadata, managedFields: [{}] }, data });
    const reply = await this.#connection.send({ method: "PUT", path: `${this.#collection}/${this.target.name}`, body });
    return reply.code === 409 || isAbsent(reply) ? { resent: reply.resent } : this.#object("update", reply);
  }

  /**
   * Tells of the object as it is now, and then of each change. Resolves when it is time to get the object again: the
   * watch has ended or expired, or the object was deleted, or it has been so quiet that the connection may be dead.
   */
  async watch(parent: Scope, events: WatchEvents): Promise<void> {
    // The request names no resourceVersion: that of an object which has rested for minutes would be refused as too old.
    const query = `watch=true&fieldSelector=metadata.name%3D${this.target.name}&timeoutSeconds=${WATCH_SECONDS}`;
    const scope = parent.child();
    try {
      const call = { method: "GET", path: `${this.#collection}?${query}`, streams: true } as const;
      const { reply, stream } = await this.#connection.open(scope, call);
      if (reply.code === 410) return;
      if (!stream) throw refusal(this.target, "watch", reply.code, statusOf(reply.json));
      events.opened();
      for await (const line of this.#lines(scope, stream)) {
        const { type, object } = (parseJson(line) ?? {}) as { type?: string; object?: unknown };
        if (type === "BOOKMARK") continue;
        if (type === "DELETED") return;
        if (type === "ERROR") {
          const status = statusOf(object);
          if (status.code === 410) return;
          throw refusal(this.target, "watch", status.code ?? 500, status);
        }
        if (!events.changed(this.#checked(object))) return;
      }
    } finally {
      scope.close();
    }
  }

  async *#lines(scope: Scope, stream: IncomingMessage): AsyncGenerator<string> {
    let cancelTimer: Stop = ignore;
    const heard = (): void => {
      cancelTimer();
      cancelTimer = scope.after(this.#silenceMs, () => scope.close());
    };
    let partial = "";
    try {
      heard();
      for await (const chunk of stream.setEncoding("utf8") as AsyncIterable<string>) {
        heard();
        const lines = chunk.split("\n");
        lines[0] = partial + lines[0];
        partial = lines.pop() ?? "";
        if (partial.length > MAX_REPLY_BYTES) throw badReply(this.target.credentials, "is too large");
        yield* lines.filter(Boolean);
      }
    } catch (error) {
      if (!scope.closed) throw isMillraceError(error) ? error : connectionError(this.target.credentials, error);
    }
  }

  #object(verb: Verb, { code, json }: Reply): ConfigMap {
    if (code !== 200 && code !== 201) throw refusal(this.target, verb, code, statusOf(json));
    return this.#checked(json);
  }

  #checked(json: unknown): ConfigMap {
    const metadata = (json as Partial<ConfigMap> | null | undefined)?.metadata;
    if (metadata?.uid && metadata.resourceVersion) return json as ConfigMap;
    throw badReply(this.target.credentials, "is not a ConfigMap");
  }
}

/** The 404 of a proxy must not pass for a deleted ConfigMap. */
function isAbsent({ code, json }: Reply): boolean {
  return code === 404 && statusOf(json).details?.kind === "configmaps";
}

function statusOf(json: unknown): Status {
  return typeof json === "object" && json !== null ? json : {};
}
