// Adds a subtask's splits to checkpoints, and tells their source of those.
import { MillraceError, messageOf } from "../../base/errors.ts";
import type { InlineHandle } from "../../protocol/checkpoint.ts";
import { valueToBase64 } from "../codec/general.ts";
import type { Barrier } from "../operator.ts";
import type { SourceNode } from "../plan.ts";
import { explainUnstorable, failureIn } from "../step.ts";
import type { TaskContext } from "../task-context.ts";
import { type SplitState, sourceContext } from "./split-states.ts";

const CONFIRM_WITHIN_MS = 30_000;

export class SourceCheckpoints {
  readonly #node: SourceNode;
  readonly #task: TaskContext;
  #last: { id: number; states: SplitState[] } | undefined;

  constructor(node: SourceNode, task: TaskContext) {
    this.#node = node;
    this.#task = task;
  }

  /** Gives the barrier to pass on. `allKnown` says that no more splits will come. */
  add(barrier: Barrier, states: SplitState[], enumerator: string | undefined, allKnown: boolean): Barrier {
    const { name, source, step } = this.#node;
    const provisional = source.isProvisional && (!allKnown || states.some((state) => source.isProvisional?.(state)));
    const passed = provisional ? barrier.provisionally() : barrier;
    try {
      const handle: InlineHandle = { kind: "source", data: valueToBase64(states), enumerator };
      barrier.add(name, source.verify ? this.#verified(handle) : handle);
    } catch (error) {
      throw failureIn(step, explainUnstorable(error, "the splits"));
    }
    if (source.checkpointed) this.#last = { id: barrier.id, states: states.map((state) => ({ ...state })) };
    return passed;
  }

  /** With `isLast`, no later checkpoint may follow, so it waits for the source's answer. */
  async stored(id: number, isLast: boolean): Promise<void> {
    if (this.#last?.id !== id) return;
    const { states } = this.#last;
    const { scope, log, closing } = this.#task;
    const warn = (error: unknown): void => {
      const line = `${this.#node.step.label} could not report its progress.`;
      if (!scope.closed) log("warn", line, `${line} ${messageOf(error)}`);
    };
    const told = (async () => this.#node.source.checkpointed?.(states, sourceContext(this.#node, this.#task)))();
    const answered = told.catch(warn);
    closing(answered);
    if (isLast) await scope.within(CONFIRM_WITHIN_MS, answered, noAnswer).catch(warn);
  }

  async #verified(handle: InlineHandle): Promise<InlineHandle> {
    try {
      await this.#node.source.verify?.(sourceContext(this.#node, this.#task));
      return handle;
    } catch (error) {
      this.#task.fail(failureIn(this.#node.step, error));
      throw error;
    }
  }
}

function noAnswer(): MillraceError {
  return new MillraceError("TIMEOUT", { message: `It gave no answer in ${CONFIRM_WITHIN_MS / 1000} s.` });
}
