import { messageOf } from "../../base/errors.ts";
import { valueToBase64 } from "../codec/general.ts";
import { type Barrier, MAX_BATCH, type Operator, type Pump } from "../operator.ts";
import { DEAD_LETTERS, type Sides, type SourceNode } from "../plan.ts";
import { explainUnstorable, failureIn } from "../step.ts";
import type { TaskContext } from "../task-context.ts";
import type { Alignment } from "./alignment.ts";
import { SourceOutput } from "./source-output.ts";
import { type Batch, SplitReader } from "./split-reader.ts";
import { discoverSplits, type SplitShare, type SplitState, sourceContext } from "./split-states.ts";

/** Barriers pass between batches, so a batch should be through in about this long, however slow the job is. */
const BATCH_TARGET_MS = 20;
const LOGGED_SKIPS = 10;
const IDLE_CHECKS = 4;
const END = Number.POSITIVE_INFINITY;

/** Reads one subtask's splits of one source. */
export class SourcePump implements Pump {
  readonly counts = { read: 0, skipped: 0 };
  paused = false;
  readonly #node: SourceNode;
  readonly #next: Operator;
  readonly #task: TaskContext;
  readonly #output: SourceOutput;
  readonly #deadLetters: Operator | undefined;
  readonly #alignment: Alignment | undefined;
  readonly #readers: SplitReader[] = [];
  #states: SplitState[] = [];
  /** Last first, each with the lowest watermark of itself and those after it. */
  #unopened: { state: SplitState; holdsAt: number }[] = [];
  /** The highest watermark of any split that has ended. */
  #highestEnded = Number.NEGATIVE_INFINITY;
  #batchSize = 16;
  #lastBatch: { startedMs: number; size: number } | undefined;
  #lastBarrier: { id: number; states: SplitState[] } | undefined;
  #turn = 0;
  #loggedSkips = 0;

  constructor(next: Operator, node: SourceNode, task: TaskContext, sides: Sides, alignment: Alignment) {
    this.#node = node;
    this.#next = next;
    this.#task = task;
    this.#output = new SourceOutput(next, node, () => this.#lowestWatermark());
    this.#deadLetters = sides.get(DEAD_LETTERS);
    this.#alignment = node.maxDriftMs === undefined ? undefined : alignment;
    this.#alignment?.report(this, Number.NEGATIVE_INFINITY);
    task.scope.onClose(() => {
      for (const reader of this.#readers) reader.close();
    });
  }

  start({ own, knownIds }: SplitShare): void {
    const { scope, fail } = this.#task;
    const { idleAfterMs, source } = this.#node;
    this.#add(own);
    if (idleAfterMs !== undefined) scope.every(idleAfterMs / IDLE_CHECKS, () => this.#markIdle(idleAfterMs));
    if (source.discover)
      scope.spawn(() => discoverSplits(this.#node, this.#task, knownIds, (found) => this.#add(found)), fail);
  }

  pump(): boolean {
    if (this.paused || !this.#next.ready) return false;
    const { source, maxDriftMs } = this.#node;
    const nowMs = this.#task.scope.clock.monotonic();
    const inTurn = (source.bounded || source.splitsEnd) && maxDriftMs === undefined;
    this.#resize(nowMs);
    while (this.#unopened.length > 0 && (this.#readers.length === 0 || !inTurn)) {
      const { state } = this.#unopened.pop() as { state: SplitState };
      this.#readers.push(new SplitReader(state, this.#node, this.#task, () => this.#batchSize));
    }
    const limit = this.#alignment ? this.#alignment.lowest + (maxDriftMs as number) : END;
    for (let tried = 0; tried < this.#readers.length; tried++) {
      this.#turn = (this.#turn + 1) % this.#readers.length;
      const reader = this.#readers[this.#turn];
      if (reader.state.watermark > limit) {
        reader.silentSinceMs = undefined;
        continue;
      }
      const result = reader.poll(nowMs);
      if (!result) continue;
      if (reader.skipped.length > 0) this.#passOnSkipped(reader);
      if (result.done) this.#finish(reader);
      else this.#take(reader, result.value, nowMs);
      return true;
    }
    return false;
  }

  barrier(barrier: Barrier): void {
    try {
      barrier.add(this.#node.name, { kind: "source", data: valueToBase64(this.#states) });
    } catch (error) {
      throw failureIn(this.#node.step, explainUnstorable(error, "the splits"));
    }
    if (this.#node.source.checkpointed)
      this.#lastBarrier = { id: barrier.id, states: this.#states.map((state) => ({ ...state })) };
    barrier.count(this.counts);
    this.#next.barrier(barrier);
  }

  async checkpointed(id: number): Promise<void> {
    if (this.#lastBarrier?.id !== id) return;
    try {
      await this.#node.source.checkpointed?.(this.#lastBarrier.states, sourceContext(this.#node, this.#task));
    } catch (error) {
      const line = `${this.#node.step.label} could not report its progress.`;
      if (!this.#task.scope.closed) this.#task.log("warn", line, `${line} ${messageOf(error)}`);
    }
  }

  #add(states: SplitState[]): void {
    const waiting = [...this.#unopened.map(({ state }) => state).reverse(), ...states.filter(({ done }) => !done)];
    this.#states = this.#states.concat(states);
    for (const { done, watermark } of states) if (done) this.#highestEnded = Math.max(this.#highestEnded, watermark);
    let holdsAt = END;
    this.#unopened = waiting.reverse().map((state) => {
      holdsAt = Math.min(holdsAt, state.watermark);
      return { state, holdsAt };
    });
    this.#splitsChanged();
  }

  #take({ state }: SplitReader, batch: Batch, startedMs: number): void {
    const size = batch.records.length;
    state.position = batch.position;
    this.counts.read += size;
    this.#lastBatch = { startedMs, size };
    this.#output.emit(batch, state);
    this.#alignment?.report(this, this.#lowestActive());
  }

  #passOnSkipped({ skipped }: SplitReader): void {
    this.counts.skipped += skipped.length;
    const records = skipped.splice(0);
    if (this.#deadLetters) {
      this.#deadLetters.push(
        records.map(({ reason, record }) => ({ reason, record })),
        undefined,
      );
      return;
    }
    for (const { reason, place } of records) {
      if (++this.#loggedSkips > LOGGED_SKIPS) return;
      const line = `${this.#node.step.label} skipped a record`;
      this.#task.log("warn", place === undefined ? `${line}.` : `${line} at ${place}.`, `${line}. ${reason}`);
    }
  }

  #finish(reader: SplitReader): void {
    const { state } = reader;
    state.done = true;
    // It is remembered for ever, so that it is not found again.
    if (this.#node.source.discover) Object.assign(state, { split: { id: state.split.id }, position: undefined });
    this.#highestEnded = Math.max(this.#highestEnded, state.watermark);
    this.#readers.splice(this.#readers.indexOf(reader), 1);
    this.#splitsChanged();
  }

  #markIdle(idleAfterMs: number): void {
    const nowMs = this.#task.scope.clock.monotonic();
    const silent = this.#readers.filter(
      ({ idle, silentSinceMs = END }) => !idle && nowMs - silentSinceMs >= idleAfterMs,
    );
    if (silent.length === 0 || this.paused || !this.#next.ready) return;
    for (const reader of silent) reader.idle = true;
    try {
      this.#splitsChanged();
    } catch (error) {
      this.#task.fail(error);
    }
  }

  #splitsChanged(): void {
    const lowest = this.#lowestActive();
    this.#output.advance();
    this.#alignment?.report(this, lowest);
    if (this.#hasEnded()) this.#next.end();
    else if (lowest === END) this.#output.idle();
    this.#task.wake();
  }

  #hasEnded(): boolean {
    return this.#readers.length + this.#unopened.length === 0 && !this.#node.source.discover;
  }

  /** Infinity if no split is active. */
  #lowestActive(): number {
    let lowest = this.#unopened.at(-1)?.holdsAt ?? END;
    for (const { state, idle } of this.#readers) if (!idle) lowest = Math.min(lowest, state.watermark);
    return lowest;
  }

  /** With all splits idle it is the highest of theirs, so that it does not depend on which fell silent last. */
  #lowestWatermark(): number {
    const lowest = this.#lowestActive();
    if (lowest < END || this.#hasEnded()) return lowest;
    return this.#readers.reduce((highest, { state }) => Math.max(highest, state.watermark), this.#highestEnded);
  }

  /** The time of a batch runs until the chain can take the next, so backpressure shrinks batches too. */
  #resize(nowMs: number): void {
    if (!this.#lastBatch) return;
    const { startedMs, size } = this.#lastBatch;
    this.#lastBatch = undefined;
    if (size === 0) return;
    const fitting = Math.ceil((size * BATCH_TARGET_MS) / Math.max(nowMs - startedMs, 0.001));
    this.#batchSize = Math.min(MAX_BATCH, this.#batchSize * 2, fitting);
  }
}
