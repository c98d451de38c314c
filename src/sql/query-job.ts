import { graphOf } from "../api/graph.ts";
import { defineJob, type JobDefinition, planOf } from "../api/job.ts";
import { ignore } from "../base/deferred.ts";
import { Config } from "../config/config.ts";
import type { JobGraph } from "../protocol/job.ts";
import type { QueryRequest } from "../protocol/sql.ts";
import type { Source } from "../runtime/source.ts";
import type { LimitMemory } from "./engine/query-watch.ts";

/** Stands for the job below, whose code every worker has already. */
export const QUERY_BUNDLE = "// millrace query, format 1";

/** The job that runs one statement. DuckDB is loaded only where it is read, which is in a worker. */
export function queryJob(config: Config, limitMemory: LimitMemory): JobDefinition {
  return defineJob("sql-query", (job) => {
    // The job has one subtask, whose sink opens before its source is read.
    let print: (text: string) => Promise<void>;
    const source: Source<string> = {
      bounded: true,
      splits: () => [{ id: "query" }],
      async *read(_split, _position, { signal }) {
        const { resultLines } = await import("./engine/result-lines.ts");
        const request: QueryRequest = JSON.parse(job.args.request);
        for await (const text of resultLines(request, config, limitMemory, signal, print))
          yield { records: [text], position: 0 };
      },
    };
    job.read("query", source).write("result", {
      open(context) {
        print = context.print;
        return { write: (texts) => print(texts.join("")) };
      },
    });
  });
}

export function queryGraph(): JobGraph {
  const job = queryJob(Config.defaults, ignore);
  return graphOf(job.name, planOf(job, {}));
}
