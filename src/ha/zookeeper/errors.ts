// Words the failures of connections and requests to ZooKeeper.
import { MillraceError } from "../../base/errors.ts";
import { CODE } from "./messages.ts";

const OPTION = "high-availability.zookeeper";

/** Why a connection ended, or never began. */
export interface Failure {
  kind: "network" | "tls" | "auth";
  /** The server's `host:port`. */
  server: string;
  cause: string;
}

/** Names what went wrong with each server. The code is that of the failure that is least likely to pass by itself. */
export function connectionError(quorum: string, failures: readonly Failure[]): MillraceError {
  const causes = failures.map(({ server, cause }) => `${server}: ${cause}`).join("; ") || "no server has answered yet";
  if (failures.some(({ kind }) => kind === "auth")) return denied(quorum, `refused this client (${causes})`);
  if (failures.some(({ kind }) => kind === "tls")) {
    return new MillraceError("ZOOKEEPER_TLS", {
      message: `Cannot set up TLS with ZooKeeper at ${quorum} (${causes}).`,
      fix:
        `Check that ${OPTION}.quorum names the secure ports, by names that the servers' certificates carry; that ` +
        `${OPTION}.client.ssl.ca-file holds their authority; and that they trust ${OPTION}.client.ssl.cert-file.`,
      retry: "always",
    });
  }
  return new MillraceError("ZOOKEEPER_UNREACHABLE", {
    message: `Cannot reach ZooKeeper at ${quorum} (${causes}).`,
    fix:
      `Check that a majority of its servers run, and that ${OPTION}.quorum and ${OPTION}.client.ssl.enabled ` +
      "match them. If its data was wiped or restored, restart this process.",
    retry: "always",
  });
}

/** Words a reply's code that the caller has no use for. */
export function replyError(quorum: string, path: string, code: number): MillraceError {
  const name = nameOf(code);
  switch (code) {
    case CODE.noAuth:
    case CODE.invalidAcl:
    case CODE.authFailed:
    case CODE.authRequired:
      return denied(quorum, `denied access to ${path} (${name}): the credentials are wrong or missing`);
    case CODE.sessionExpired:
    case CODE.sessionMoved:
      return connectionError(quorum, [{ kind: "network", server: "the session", cause: name }]);
    default:
      return new MillraceError("ZOOKEEPER_REFUSED", {
        message: `ZooKeeper at ${quorum} refused a request for ${path} (${name}).`,
        fix: "See its log. Check its quotas, and that nothing but Millrace changes this cluster's nodes.",
        retry: "always",
      });
  }
}

export function tooLarge(quorum: string, bytes: number): MillraceError {
  return new MillraceError("ZOOKEEPER_TOO_LARGE", {
    message: `A write of ${bytes} bytes was not sent to ZooKeeper at ${quorum}, which takes 1 MB at most.`,
    fix: "Give the job a shorter name and shorter paths.",
  });
}

export function nameOf(code: number): string {
  const name = Object.entries(CODE).find(([, known]) => known === code)?.[0];
  return name ? name[0].toUpperCase() + name.slice(1) : `error ${code}`;
}

function denied(quorum: string, what: string): MillraceError {
  return new MillraceError("ZOOKEEPER_DENIED", {
    message: `ZooKeeper at ${quorum} ${what}.`,
    fix:
      `Give every process of this cluster the same ${OPTION}.client.auth (or client certificate), ` +
      "and check that the ACLs of the node and of its parent admit it.",
    retry: "always",
  });
}
