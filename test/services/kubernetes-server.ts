import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "yaml";
import { freePort, until } from "../support/processes.ts";
import { KUBERNETES_BIN } from "./install.ts";
import { API_SERVER_FLAGS, apiCaller, selfSigned, VERBS } from "./kubernetes-api.ts";

/** The server's certificate has this name, besides 127.0.0.1. */
export const SERVER_NAME = "kubernetes.test";
const NAMESPACE = "millrace";
const RBAC = "rbac.authorization.k8s.io";

export interface Rights {
  verbs?: string[];
  /** Confines every verb but `create`, which Kubernetes cannot confine, to this cluster's ConfigMap. */
  clusterId?: string;
}

export interface KubeconfigOptions extends Rights {
  /** Another port on loopback, such as a proxy's. */
  port?: number;
  namespace?: string;
  /** Replaces the kubeconfig's `user`. */
  user?: object;
  /** Is laid over the kubeconfig's `cluster`. */
  cluster?: object;
}

export interface StoredConfigMap {
  metadata: { uid: string; resourceVersion: string; labels?: object; annotations?: object };
  data: Record<string, string>;
}

export type Kubernetes = Awaited<ReturnType<typeof startKubernetes>>;

/** A real API server with RBAC, and its etcd, on loopback. */
export async function startKubernetes() {
  const folder = mkdtempSync(join(tmpdir(), "millrace-kubernetes-"));
  const [port, etcdPort, peerPort] = [await freePort(), await freePort(), await freePort()];
  const adminToken = randomUUID();
  const caFile = join(folder, "server.crt");
  const programs: ReturnType<typeof launch>[] = [];
  const { call, admin } = apiCaller("127.0.0.1", port, caFile, adminToken);
  let names = 0;

  async function stop(): Promise<void> {
    await Promise.all(programs.map((program) => program.stop()));
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Resolves when the binding is in force. */
  async function grant(user: string, { verbs = VERBS, clusterId }: Rights): Promise<void> {
    const metadata = { name: `role-${++names}` };
    const name = clusterId && `${clusterId}-millrace-ha`;
    const rules = verbs.map((verb) => ({
      apiGroups: [""],
      resources: ["configmaps"],
      verbs: [verb],
      resourceNames: name && verb !== "create" ? [name] : undefined,
    }));
    await admin("POST", `/apis/${RBAC}/v1/namespaces/${NAMESPACE}/roles`, { metadata, rules });
    await admin("POST", `/apis/${RBAC}/v1/namespaces/${NAMESPACE}/rolebindings`, {
      metadata,
      roleRef: { apiGroup: RBAC, kind: "Role", ...metadata },
      subjects: [{ apiGroup: RBAC, kind: "User", name: user }],
    });
    if (verbs.length === 0) return;
    const spec = { user, resourceAttributes: { namespace: NAMESPACE, resource: "configmaps", verb: verbs[0], name } };
    await until(`${user} has its role`, async () => {
      return (await admin("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
    });
  }

  /** The token of a new service account. */
  async function tokenFor(rights: Rights = {}): Promise<string> {
    const name = `account-${++names}`;
    const accounts = `/api/v1/namespaces/${NAMESPACE}/serviceaccounts`;
    await admin("POST", accounts, { metadata: { name } });
    await grant(`system:serviceaccount:${NAMESPACE}:${name}`, rights);
    return (await admin("POST", `${accounts}/${name}/token`, { spec: { expirationSeconds: 36_000 } })).status.token;
  }

  async function kubeconfigFor(options: KubeconfigOptions = {}): Promise<string> {
    const server = `https://127.0.0.1:${options.port ?? port}`;
    const context = { cluster: "test", user: "test", namespace: options.namespace ?? NAMESPACE };
    const content = {
      "current-context": "test",
      contexts: [{ name: "test", context }],
      clusters: [{ name: "test", cluster: { server, "certificate-authority": "server.crt", ...options.cluster } }],
      users: [{ name: "test", user: options.user ?? { token: await tokenFor(options) } }],
    };
    const path = join(folder, `kubeconfig-${++names}`);
    writeFileSync(path, stringify(content));
    return path;
  }

  const configMapPath = (clusterId: string): string =>
    `/api/v1/namespaces/${NAMESPACE}/configmaps/${clusterId}-millrace-ha`;

  async function configMap(clusterId: string): Promise<StoredConfigMap | undefined> {
    const { status, text } = await call("GET", configMapPath(clusterId));
    if (status !== 200 && status !== 404) throw new Error(`Reading the ConfigMap gave ${status}: ${text}`);
    return status === 200 ? JSON.parse(text) : undefined;
  }

  /** How many requests for ConfigMaps the server has answered, by its own count. Those of `configMap` are GETs too. */
  async function requestCount(methods = ["GET", "POST", "PUT"]): Promise<number> {
    return (await call("GET", "/metrics")).text
      .split("\n")
      .filter((line) => line.startsWith("apiserver_request_total{") && line.includes('resource="configmaps"'))
      .filter((line) => methods.some((method) => line.includes(`verb="${method}"`)))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  /** One of etcd's own figures, such as `etcd_mvcc_db_total_size_in_bytes`. */
  async function etcdMetric(name: string): Promise<number> {
    const lines = (await (await fetch(`http://127.0.0.1:${etcdPort}/metrics`)).text()).split("\n");
    const line = lines.find((each) => each.startsWith(`${name} `));
    if (!line) throw new Error(`etcd has no metric ${name}.`);
    return Number(line.slice(name.length));
  }

  /** Makes a cluster's ConfigMap with this data, as another release or an operator would. */
  async function createConfigMap(clusterId: string, data: Record<string, string>): Promise<void> {
    const metadata = { name: `${clusterId}-millrace-ha` };
    await admin("POST", `/api/v1/namespaces/${NAMESPACE}/configmaps`, { metadata, data });
  }

  try {
    await Promise.all([
      selfSigned(folder, "server", "-addext", `subjectAltName=IP:127.0.0.1,DNS:${SERVER_NAME}`),
      selfSigned(folder, "client"),
    ]);
    writeFileSync(join(folder, "tokens.csv"), `${adminToken},admin,admin,system:masters\n`);
    const [etcd, peer] = [`http://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];
    programs.push(
      launch(folder, "etcd", {
        "data-dir": "etcd",
        "listen-client-urls": etcd,
        "advertise-client-urls": etcd,
        "listen-peer-urls": peer,
        "initial-advertise-peer-urls": peer,
        "initial-cluster": `default=${peer}`,
      }),
      launch(folder, "kube-apiserver", {
        ...API_SERVER_FLAGS,
        "etcd-servers": etcd,
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "secure-port": port,
        "client-ca-file": "client.crt",
      }),
    );
    const ended = () => programs.find((program) => program.ended);
    await until("the API server is ready", async () => ended() || (await call("GET", "/readyz")).status === 200);
    if (ended()) throw new Error(`Kubernetes did not start: ${ended()?.output}`);
    await admin("POST", "/api/v1/namespaces", { metadata: { name: NAMESPACE } });
    await grant("client", {});
    return {
      port,
      namespace: NAMESPACE,
      /** Its user has the least Role, and nothing else. */
      kubeconfig: await kubeconfigFor(),
      /** Holds the kubeconfigs, and `client.crt` and `client.key` of a user with the same Role. */
      folder,
      caFile,
      adminToken,
      kubeconfigFor,
      tokenFor,
      admin,
      configMap,
      configMapPath,
      createConfigMap,
      requestCount,
      etcdMetric,
      stop,
    };
  } catch (error) {
    await stop();
    throw error;
  }
}

function launch(cwd: string, name: string, flags: Record<string, string | number>) {
  const args = Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`);
  // An empty environment keeps the server from finding a cluster that the tests themselves may run in.
  const child = spawn(join(KUBERNETES_BIN, name), args, { cwd, env: {}, stdio: ["ignore", "ignore", "pipe"] });
  const kill = (): void => void child.kill("SIGKILL");
  const note = (text: unknown): void => {
    program.output = `${program.output}${text}`.slice(-4_000);
  };
  const closed = new Promise<void>((resolve) => {
    child.on("error", note).on("close", () => {
      program.ended = true;
      process.off("exit", kill);
      resolve();
    });
  });
  const program = {
    ended: false,
    output: "",
    stop(): Promise<void> {
      kill();
      return closed;
    },
  };
  child.stderr.on("data", note);
  process.on("exit", kill);
  return program;
}
