import { clientOf } from "../support/cluster.ts";
import { project } from "../support/files.ts";
import { daemon, type Settings } from "../support/processes.ts";

/** One process with two slots, in a folder that holds `files`. */
export async function sqlCluster(files = {}, settings: Settings = {}, env = {}) {
  const cwd = project(files);
  const defaults = { "rest.port": 0, "jobmanager.rpc.port": 0, "taskmanager.numberOfTaskSlots": 2 };
  const cluster = await daemon("cluster", { ...defaults, ...settings }, { cwd, env });
  const client = await clientOf(cluster.url);
  return { cwd, cluster, client, url: cluster.url, rows: (text: string, params?) => rowsOf(client, text, params) };
}

export async function rowsOf(client, text: string, params?) {
  const rows = [];
  for await (const row of client.sql(text, params)) rows.push(row);
  return rows;
}

export const fileTable = (path: string, format: string, more = "") =>
  `WITH ('connector' = 'filesystem', 'path' = '${path}', 'format' = '${format}'${more})`;

/** Nothing connects to it unless a job reads or writes it. */
export const kafkaWithPassword = (port: number) => `WITH ('connector' = 'kafka', 'topic' = 't', 'format' = 'json',
  'properties.bootstrap.servers' = '127.0.0.1:${port}', 'scan.startup.mode' = 'earliest-offset',
  'properties.security.protocol' = 'SASL_PLAINTEXT', 'properties.sasl.mechanism' = 'PLAIN',
  'properties.sasl.jaas.config' = 'PlainLoginModule required username="ann" password="hunter2";')`;

/** Runs for hours, and gives no row. */
export const ENDLESS = "SELECT count(*) FROM range(1000000000000) a WHERE hash(a.range) = 1";

export async function busySlots(client): Promise<number> {
  return (await client.cluster()).supervisors.flatMap(({ slots }) => slots).filter(({ jobId }) => jobId).length;
}

/** Speaks the gateway's protocol by hand. */
export function gateway(url: string) {
  const call = async (method: string, path: string, body?: unknown) => {
    const answer = await fetch(url + path, { method, body: body === undefined ? undefined : JSON.stringify(body) });
    const text = await answer.text();
    return { status: answer.status, text, ...JSON.parse(text), http: answer.status };
  };
  return {
    call,
    async open(version = "/v2") {
      const path = `${version}/sessions/${(await call("POST", `${version}/sessions`, { sessionName: "test" })).sessionHandle}`;
      const submit = async (statement: string, more = {}) =>
        `${path}/operations/${(await call("POST", `${path}/statements`, { statement, ...more })).operationHandle}`;
      const page = async (uri: string) => {
        for (;;) {
          const answer = await call("GET", uri);
          if (answer.resultType !== "NOT_READY") return answer;
        }
      };
      return { path, submit, page };
    },
  };
}
