// Matches a checkpoint's state with the steps of the job that restores it.
import { MillraceError } from "../base/errors.ts";
import type { GraphNode } from "../graph/job-graph.ts";
import { placesIn } from "../graph/window-signature.ts";
import {
  type CheckpointMetadata,
  filesOf,
  type InlineHandle,
  type KeyedHandle,
  type StateHandle,
} from "../protocol/checkpoint.ts";
import { pendingOf } from "./chain/sink-operator.ts";
import { valueFromBase64 } from "./codec/general.ts";
import { type Claimant, copyWithoutPast, editedStep, stepWithoutPast } from "./edited-queries.ts";

const START_ANEW = "Change it back, or start the whole job anew: run it with --fresh, or submit it without --from.";

/** State that the job has no place for. */
interface Misfit {
  id: string;
  message: string;
  isRemoved: boolean;
  isEmpty: boolean;
  /** The aggregates that a window has gained without saying what they start from. */
  unstarted?: string[];
}

/** A checkpoint's state by operator id, with one handle for each subtask that it had. */
export class RestoredState {
  readonly #handles = new Map<string, StateHandle[]>();

  /** If its output is `committed`, what its sinks had pending is left out. */
  constructor(metadata: Pick<CheckpointMetadata, "subtasks"> | undefined, committed = false) {
    for (const [id, handle] of metadata?.subtasks.flat() ?? []) {
      if (committed && handle.kind === "sink") continue;
      if (!this.#handles.has(id)) this.#handles.set(id, []);
      this.#handles.get(id)?.push(handle);
    }
  }

  inline(id: string, kind: InlineHandle["kind"]): InlineHandle[] {
    return (this.#handles.get(id) ?? []).filter((handle): handle is InlineHandle => handle.kind === kind);
  }

  keyed(id: string): KeyedHandle[] {
    return (this.#handles.get(id) ?? []).filter((handle) => handle.kind === "keyed");
  }

  /**
   * Refuses to drop or misread state in silence when the job's code has changed. What does not fit is dropped if
   * `droppable` names it and no query needs it. State that fits never is, so the same command can resume later
   * checkpoints too.
   */
  claim(nodes: readonly Claimant[], path: string, droppable: readonly string[] = [], only?: StateHandle["kind"]): void {
    const misfits: Misfit[] = [];
    for (const [id, handles] of this.#handles) {
      const [{ kind, signature }] = handles;
      const node = nodes.find((candidate) => candidate.name === id && candidate.kind === kind);
      const unstarted = node?.starts && unstartedIn(signature as string, node);
      if ((node && node.signature === signature) || unstarted?.length === 0 || (only && kind !== only)) continue;
      this.#handles.delete(id);
      const message = node
        ? `${path} holds state for "${id}" as ${signature}, but it is now ${node.signature}.`
        : `${path} holds state for "${id}", but the job has no such ${kind === "source" || kind === "sink" ? kind : "step"}.`;
      misfits.push({ id, message, isRemoved: !node, isEmpty: !handles.some(holdsSomething), unstarted });
    }
    if (!only) this.#assertQueriesStayRight(nodes, misfits);
    for (const { id, message, isRemoved, isEmpty, unstarted } of misfits) {
      const owner = id.replace(/\/(broadcast|outbox|repeats)$/, "");
      if (isEmpty || droppable.includes(owner)) continue;
      const drop = `pass --drop-state ${/^[\w./-]+$/.test(owner) ? owner : JSON.stringify(owner)}`;
      if (isRemoved) {
        throw new MillraceError("STATE_UNCLAIMED", {
          message,
          fix: `If you renamed it, change its id back to "${owner}". If you removed it, ${drop}.`,
        });
      }
      throw new MillraceError("STATE_INCOMPATIBLE", {
        message,
        fix: `${unstarted ? startsFix(unstarted[0]) : START_ANEW} To start that step alone without its state, so that its results lack all that it has seen, ${drop}.`,
      });
    }
  }

  #assertQueriesStayRight(nodes: readonly Claimant[], misfits: Misfit[]): void {
    const refusal = ({ message }: Pick<Misfit, "message">, reason: string): MillraceError =>
      new MillraceError("STATE_INCOMPATIBLE", { message, fix: `${START_ANEW} --drop-state cannot help: ${reason}.` });
    const edited = editedStep(
      nodes,
      misfits.map(({ id }) => id),
    );
    const step = misfits.find(({ id }) => id === edited);
    if (step) throw refusal(step, "the query would not see its input again, and its output would keep the old rows");
    const copy = copyWithoutPast(nodes, (id) => this.#handles.has(id));
    if (copy) {
      const message = `The job now keeps ${copy.signature}, but the state that it goes on from has none.`;
      throw refusal({ message }, "the copy would lack the rows from before");
    }
    const lost = misfits.find(({ isEmpty }) => !isEmpty);
    const empty = lost && stepWithoutPast(nodes, (id) => this.#handles.has(id));
    if (empty)
      throw refusal(lost, `"${empty}" would start empty halfway through the job, so its answer would be wrong`);
  }
}

function unstartedIn(stored: string, { signature = "", starts = [] }: Claimant): string[] | undefined {
  return placesIn(stored, signature)?.flatMap(([name, place]) => (place < 0 && !starts.includes(name) ? name : []));
}

function startsFix(name: string): string {
  return `To keep the open windows, say what ${JSON.stringify(name)} starts from in them, as in startingFrom("empty", …).`;
}

/** `holder` is the checkpoint or the job that has the `stored` version. */
export function assertMigrates(
  name: string,
  { version, migrates }: NonNullable<GraphNode["state"]>,
  stored: number,
  holder: string,
): void {
  if (stored === version || (stored < version && migrates)) return;
  throw new MillraceError("STATE_INCOMPATIBLE", {
    message: `${holder} holds version ${stored} of the state of "${name}", but the job has version ${version}.`,
    fix:
      stored < version
        ? "Give the step migrate(state, version), which returns the state in its new shape."
        : "Run the newer code, or restore from a savepoint that this code made.",
  });
}

export function assertSameKeyGroups({ keyGroups }: CheckpointMetadata, wanted: number, path: string): void {
  if (keyGroups === wanted) return;
  throw new MillraceError("STATE_INCOMPATIBLE", {
    message: `${path} was taken with pipeline.max-parallelism ${keyGroups}, but it is now ${wanted}.`,
    fix: `Set it to ${keyGroups} again. To start without the old state, pass --fresh to \`millrace run\`.`,
  });
}

function holdsSomething(handle: StateHandle): boolean {
  if (handle.kind === "keyed") return filesOf(handle).length > 0;
  if (handle.kind === "stateful") return !handle.expendable && valueFromBase64(handle.data) !== undefined;
  return handle.kind === "source" || pendingOf(handle).length > 0;
}
