import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { stringify } from "yaml";
import { KUBERNETES_BIN } from "../services/install.ts";
import { API_SERVER_FLAGS, apiCaller, selfSigned, VERBS } from "../services/kubernetes-api.ts";
import { storedEntries } from "../services/kubernetes-store.ts";
import type { Backend } from "./backend.ts";
import { Daemon, startAll } from "./daemon.ts";
import { API_SERVER, type Host, REPLICAS } from "./network.ts";
import { until } from "./wait.ts";
import { workspaceAt } from "./workspace.ts";

const PORT = 6443;
const NAMESPACE = "chaos";
const RBAC = "rbac.authorization.k8s.io";

const clientUrl = ({ address }: Host) => `http://${address}:2379`;
const peerUrl = ({ address }: Host) => `http://${address}:2380`;

/** An empty environment keeps a server from finding a cluster that the tests themselves may run in. */
const command = (folder: string, name: string, flags: object) => [
  ...["env", "-i", "-C", folder, `${KUBERNETES_BIN}/${name}`],
  ...Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
];

/** An API server on three etcd members. Millrace has the least Role. */
export function kubernetes(folder: string, logs: string): Backend {
  const [adminToken, token] = [randomUUID(), randomUUID()];
  const { call, admin } = apiCaller(API_SERVER.address, PORT, `${folder}/server.crt`, adminToken, 5_000);
  const members = REPLICAS.map((host) => etcdMember(host, folder, logs));
  const flags = {
    ...API_SERVER_FLAGS,
    "etcd-servers": REPLICAS.map(clientUrl).join(","),
    "bind-address": API_SERVER.address,
    "advertise-address": API_SERVER.address,
    "secure-port": PORT,
  };
  const api = new Daemon(
    API_SERVER,
    logs,
    command(folder, "kube-apiserver", flags),
    async () => (await call("GET", "/readyz")).status === 200,
  );

  async function grantRole(): Promise<void> {
    const metadata = { name: "millrace" };
    await admin("POST", "/api/v1/namespaces", { metadata: { name: NAMESPACE } });
    await admin("POST", `/apis/${RBAC}/v1/namespaces/${NAMESPACE}/roles`, {
      metadata,
      rules: [{ apiGroups: [""], resources: ["configmaps"], verbs: VERBS }],
    });
    await admin("POST", `/apis/${RBAC}/v1/namespaces/${NAMESPACE}/rolebindings`, {
      metadata,
      roleRef: { apiGroup: RBAC, kind: "Role", ...metadata },
      subjects: [{ apiGroup: RBAC, kind: "User", name: "millrace" }],
    });
  }

  return {
    servers: [...members, api],
    endpoints: [api],
    settings: { "high-availability.type": "kubernetes", "kubernetes.config.file": `${folder}/kubeconfig` },
    async start() {
      await selfSigned(folder, "server", "-addext", `subjectAltName=IP:${API_SERVER.address}`);
      writeFileSync(`${folder}/tokens.csv`, `${adminToken},admin,admin,system:masters\n${token},millrace,millrace\n`);
      writeFileSync(`${folder}/kubeconfig`, kubeconfig(token));
      await startAll(members);
      await startAll([api]);
      await grantRole();
    },
    async entries() {
      const path = `/api/v1/namespaces/${NAMESPACE}/configmaps/default-millrace-ha`;
      const { data } = await until("the ConfigMap is read", () => admin("GET", path));
      const entries = await storedEntries(data, `${workspaceAt(folder).disk}/storage/default`);
      return entries.flatMap(({ key, locks }) => [key, ...locks.map((epoch) => `${key}/lock-${epoch}`)]);
    },
  };
}

function etcdMember(host: Host, folder: string, logs: string): Daemon {
  const flags = {
    name: host.name,
    "data-dir": host.name,
    "listen-client-urls": clientUrl(host),
    "advertise-client-urls": clientUrl(host),
    "listen-peer-urls": peerUrl(host),
    "initial-advertise-peer-urls": peerUrl(host),
    "initial-cluster": REPLICAS.map((member) => `${member.name}=${peerUrl(member)}`).join(","),
  };
  return new Daemon(host, logs, command(folder, "etcd", flags), async () => {
    return (await fetch(`${clientUrl(host)}/health`, { signal: AbortSignal.timeout(2_000) })).ok;
  });
}

function kubeconfig(token: string): string {
  const cluster = { server: `https://${API_SERVER.address}:${PORT}`, "certificate-authority": "server.crt" };
  return stringify({
    "current-context": "chaos",
    contexts: [{ name: "chaos", context: { cluster: "chaos", user: "chaos", namespace: NAMESPACE } }],
    clusters: [{ name: "chaos", cluster }],
    users: [{ name: "chaos", user: { token } }],
  });
}
