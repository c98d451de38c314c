// Words the failures of requests to the API server.
import { codeOf, MillraceError, messageOf } from "../../base/errors.ts";
import type { Credentials } from "./credentials.ts";

/** The one ConfigMap, and the way to it. */
export interface Target {
  credentials: Credentials;
  namespace: string;
  name: string;
}

/** The kinds of request, as RBAC names them. */
export type Verb = "get" | "watch" | "create" | "update";

/** The body of a refusal. */
export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: { kind?: string };
}

const REPAIR = 'follow "Repairing the pointer" in docs/operations.md.';
const TLS_CODES = /CERT|SSL|TLS|EPROTO|UNABLE_TO_|INVALID_CA|INVALID_PURPOSE/;

export function placeOf({ credentials, namespace, name }: Target): string {
  return `ConfigMap ${namespace}/${name} at ${credentials.server}`;
}

/** The error for a request that got no answer. */
export function connectionError({ server, source }: Credentials, error: unknown): MillraceError {
  const cause = messageOf(error).trim();
  if (TLS_CODES.test(codeOf(error) ?? "")) {
    return outage(
      "KUBERNETES_TLS",
      `TLS with the Kubernetes API at ${server} failed: ${cause}.`,
      `Check the server's address, the certificate authority and the client certificate of ${source}.`,
    );
  }
  return outage(
    "KUBERNETES_UNREACHABLE",
    `Cannot reach the Kubernetes API at ${server}: ${cause}.`,
    "Check that the API server is up, and that no firewall or network policy is in the way.",
  );
}

export function refusal(target: Target, verb: Verb, code: number, status: Status): MillraceError {
  const { credentials, namespace, name } = target;
  const api = `The Kubernetes API at ${credentials.server}`;
  const said = String(status.message ?? "it gave no reason").slice(0, 500);
  if (code === 401 || (code === 403 && said.includes('"system:anonymous"'))) {
    return outage(
      "KUBERNETES_UNAUTHORIZED",
      `${api} does not accept the credentials of ${credentials.source}.`,
      "Give a token or a client certificate that belongs to this cluster and has not expired.",
    );
  }
  // Quotas and admission rules answer 403 too, and no Role would help with those.
  if (code === 403 && said.includes(`cannot ${verb} `)) {
    return outage(
      "KUBERNETES_FORBIDDEN",
      `${api} forbids "${verb}" on configmaps in namespace "${namespace}": ${said}.`,
      `Check that the namespace exists, and bind that user to a Role there with the verb "${verb}" on configmaps, which covers ${name}.`,
    );
  }
  if (code === 404 && status.details?.kind === "namespaces") {
    return outage(
      "KUBERNETES_NO_NAMESPACE",
      `${api} has no namespace "${namespace}".`,
      "Create it, or name another with kubernetes.namespace.",
    );
  }
  const message = `${api} answered ${code} to "${verb}" of ConfigMap ${namespace}/${name}: ${said}.`;
  return code === 429 || code >= 500
    ? outage("KUBERNETES_UNAVAILABLE", message, "Check the health and the load of the API server and its etcd.")
    : outage("KUBERNETES_REFUSED", message, "Check the server's address, and the namespace's quotas and policies.");
}

export function badReply({ server, source }: Credentials, cause: string): MillraceError {
  return outage(
    "KUBERNETES_BAD_REPLY",
    `The reply of the Kubernetes API at ${server} ${cause}.`,
    `Check that the server of ${source} is a Kubernetes API server.`,
  );
}

export function contended(target: Target): MillraceError {
  return outage(
    "KUBERNETES_CONTENDED",
    `Others keep changing ${placeOf(target)}.`,
    "Check that nothing but this cluster writes to it.",
  );
}

export function damagedLog(location: string, cause: string): MillraceError {
  return new MillraceError("HA_DATA_DAMAGED", {
    message: `Cannot read ${location}, a file of the log of stored jobs: ${cause}.`,
    fix: `Check that every JobManager sees the same high-availability.storageDir. Otherwise put the file back, or ${REPAIR}`,
  });
}

export function damagedPointer(place: string): MillraceError {
  return new MillraceError("HA_DATA_DAMAGED", {
    message: `Cannot find the stored jobs: the key "log" of ${place} is missing or damaged.`,
    fix: `Check that nothing but this cluster writes to it, and ${REPAIR}`,
  });
}

function outage(code: string, message: string, fix: string): MillraceError {
  return new MillraceError(code, { message, fix, retry: "always" });
}
