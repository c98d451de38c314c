import type { Query } from "./database.ts";

/** Something that a job keeps in a database, and that outlives the job. */
export interface Leftover {
  kind: "run" | "slot";
  /** What `clear` takes. */
  name: string;
  schema: string;
  /** How its job ended, or `unknown` if it still runs or was killed. */
  state: string;
  endTime: number | undefined;
  /** What is kept, in words. */
  holds: string;
  /** Why it is cleared only by force. */
  risk: string | undefined;
  clear(query: Query): Promise<void>;
}
