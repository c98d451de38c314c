// What any test needs to start a Kubernetes API server and to call it.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { request } from "node:https";
import { text } from "node:stream/consumers";
import { promisify } from "node:util";

/** All that Millrace needs on `configmaps`. */
export const VERBS = ["get", "watch", "create", "update"];

/** etcd's count of the bytes in all the revisions that it has been given. */
export const ETCD_PUT_BYTES = "etcd_debugging_mvcc_total_put_size_in_bytes";

/** The files are in the server's working folder. */
export const API_SERVER_FLAGS = {
  "endpoint-reconciler-type": "none",
  "tls-cert-file": "server.crt",
  "tls-private-key-file": "server.key",
  "token-auth-file": "tokens.csv",
  "authorization-mode": "RBAC",
  "service-account-key-file": "server.key",
  "service-account-signing-key-file": "server.key",
  "service-account-issuer": "https://127.0.0.1",
  "service-cluster-ip-range": "127.1.0.0/24",
};

export function apiCaller(host: string, port: number, caFile: string, adminToken: string, timeoutMs = 60_000) {
  function call(method: string, path: string, body?: object): Promise<{ status: number; text: string }> {
    const type = method === "PATCH" ? "application/merge-patch+json" : "application/json";
    const headers = { authorization: `Bearer ${adminToken}`, "content-type": type };
    const options = { host, port, method, path, headers, ca: readFileSync(caFile), agent: false };
    return new Promise((resolve, reject) => {
      request({ ...options, signal: AbortSignal.timeout(timeoutMs) }, (reply) => {
        text(reply).then((text) => resolve({ status: reply.statusCode ?? 0, text }), reject);
      })
        .on("error", reject)
        .end(body && JSON.stringify(body));
    });
  }

  /** Calls the API with every right. */
  async function admin(method: string, path: string, body?: object) {
    const { status, text } = await call(method, path, body);
    if (status >= 300) throw new Error(`${method} ${path} gave ${status}: ${text}`);
    return JSON.parse(text);
  }

  return { call, admin };
}

/** Writes `<name>.crt` and `<name>.key`. */
export async function selfSigned(cwd: string, name: string, ...more: string[]): Promise<void> {
  const args = `req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=${name} -keyout ${name}.key -out ${name}.crt`;
  await promisify(execFile)("openssl", [...args.split(" "), ...more], { cwd });
}
