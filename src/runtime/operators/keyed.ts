import type { Stop } from "../../base/clock.ts";
import { MillraceError } from "../../base/errors.ts";
import type { KeyedHandle } from "../../protocol/checkpoint.ts";
import { Backlog } from "../backlog.ts";
import { assertPlainData } from "../codec/batch-codec.ts";
import { copyValue } from "../codec/copy.ts";
import { NotPlainData } from "../codec/kinds.ts";
import { Emitter } from "../emitter.ts";
import { restoredWatermark } from "../event-time.ts";
import { LOADED } from "../keyed-logic.ts";
import { type Barrier, MAX_BATCH, type Operator, type Pump, type Times } from "../operator.ts";
import type { KeyedNode, Sides } from "../plan.ts";
import { HotLoop } from "../specialise.ts";
import { KeyedState } from "../state/keyed-state.ts";
import type { KeyedTable } from "../state/keyed-table.ts";
import { DIRTY, LIVE, NO_STATE } from "../state/slots.ts";
import { asIterable, explainUnstorable, failureIn, notPlainData } from "../step.ts";
import type { TaskContext } from "../task-context.ts";
import { withExpiry } from "./expiry.ts";
import { KeyContext } from "./key-context.ts";
import { type LoopParts, recordLoop } from "./record-loop.ts";
import { failWith } from "./stateless.ts";

/** State is checked in full at each checkpoint. Checking the first few as well shows a mistake at once. */
const EARLY_CHECKS = 8;
const END = Number.POSITIVE_INFINITY;

/** Runs handlers over keyed state and timers. Windows and joins are built on it too. */
export class KeyedOperator implements Operator, Pump {
  readonly #next: Operator;
  readonly #node: KeyedNode;
  readonly #task: TaskContext;
  readonly #state: KeyedState;
  readonly #context: KeyContext;
  readonly #parts: LoopParts;
  readonly #loop: HotLoop<[LoopParts], (records: unknown[], times: Times) => void>;
  readonly #backlog: Backlog;
  #earlyChecks = EARLY_CHECKS;
  /** The latest event time seen, or just past the watermark. An output with no time of its own gets this one. */
  #present = Number.NEGATIVE_INFINITY;
  /** How many more timers may fire once all input has ended. */
  #allowance = END;
  #alarm: { time: number; stop: Stop } | undefined;
  #alarmRang = false;
  #idle = false;

  constructor(next: Operator, node: KeyedNode, nodeIndex: number, task: TaskContext, sides: Sides) {
    const { logic, timed } = node;
    this.#next = next;
    this.#node = node;
    this.#task = task;
    this.#state = new KeyedState(node, nodeIndex, task);
    this.#context = new KeyContext(this.#state, node, task.scope.clock, sides);
    this.#backlog = new Backlog(next);
    const expiring = logic.ttlMs === undefined ? logic : withExpiry(logic, logic.ttlMs, this.#state, timed);
    this.#parts = {
      table: this.#state.main,
      context: this.#context,
      keyOf: node.keyOf,
      logic: logic.around?.(expiring) ?? expiring,
      output: new Emitter(next, timed),
      emptied: [],
      emitAll: (outputs) => this.#emitAll(outputs),
      fail: (error, record) => failWith(node.step)(explainUnstorable(error, "the value"), record),
      noState: NO_STATE,
      dirty: DIRTY,
      touched: 0,
    };
    this.#loop = new HotLoop(recordLoop, this.#parts);
  }

  get counts(): { late: number } {
    return this.#context.counts;
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  /** Its watermark. After a restore, that may be ahead of its input's. */
  get reached(): number {
    return this.#context.watermark;
  }

  async restore(folder: string, handles: readonly KeyedHandle[]): Promise<void> {
    await this.#state.restore(folder, handles);
    // Idle inputs let subtasks differ. With the highest, no window that has been emitted is opened again.
    const highest = Math.max(...handles.map(({ watermark }) => Number(watermark)));
    this.#context.watermark = restoredWatermark(highest, this.#node.step, this.#task);
    if (this.#context.watermark < END) this.#present = this.#context.watermark + 1;
  }

  /** Tells what follows how far event time had come. */
  start(): void {
    this.#backlog.add(() => this.#fireEventTimers());
    this.#backlog.add(() => this.#next.watermark(this.#context.watermark));
    this.#setAlarm();
  }

  push(records: unknown[], times: Times): void {
    this.#idle = false;
    this.#backlog.add(() => {
      if (times !== undefined) this.#present = Math.max(this.#present, times[records.length - 1]);
      this.#loop.for(records.length)(records, times);
      if (this.#earlyChecks > 0) this.#checkEarly();
      this.#settle();
    });
    this.#backlog.add(() => this.#fireEventTimers());
  }

  watermark(time: number): void {
    const context = this.#context;
    this.#idle = false;
    if (time === END) this.#backlog.add(() => this.#fireAllClockTimers());
    this.#backlog.add(() => {
      if (time === END && !this.#parts.logic.rearms && this.#allowance === END)
        this.#allowance = this.#state.main.timerCount * 10 + 100_000;
      context.watermark = Math.max(context.watermark, time);
      context.ending = false;
      return this.#fireEventTimers();
    });
    // Again, for those that event timers have just set, or records that had waited for reference data.
    if (time === END) this.#backlog.add(() => this.#fireAllClockTimers() && this.#fireEventTimers());
    this.#backlog.add(() => {
      if (time < END) this.#present = Math.max(this.#present, time + 1);
      this.#next.watermark(context.watermark);
    });
  }

  idle(): void {
    this.#idle = true;
    this.#backlog.add(() => this.#next.idle());
  }

  barrier(barrier: Barrier): void {
    this.#backlog.add(() => {
      const handle = this.#storing(() => this.#state.snapshot(barrier.id, this.#context.watermark));
      // Large state is encoded later. What cannot be must fail the job, not just this checkpoint.
      handle.catch((error: unknown) => error instanceof NotPlainData && this.#task.fail(this.#storingFailure(error)));
      barrier.add(this.#node.name, handle);
      barrier.count(this.counts);
      this.#next.barrier(barrier);
    });
  }

  end(): void {
    this.#backlog.add(() => this.#fireAllClockTimers());
    this.#backlog.add(() => this.#next.end());
  }

  pump(): boolean {
    if (!this.#alarmRang || !this.ready) return this.#backlog.pump();
    const { now } = this.#context;
    this.#alarmRang = false;
    this.#backlog.add(() => this.#fireClockTimers(now) && this.#fireEventTimers());
    this.#backlog.add(() => this.#setAlarm());
    if (this.#idle) this.idle();
    return true;
  }

  /** This and the next two return false if they have paused, to let what follows catch up. */
  #fireEventTimers(): boolean {
    const { watermark } = this.#context;
    const { main } = this.#state;
    return (
      this.#fire(main, watermark, (_, time) => this.#callTimer(time, "onTimer")) &&
      (!this.#node.timed || watermark === END || this.#expire(watermark))
    );
  }

  #fireClockTimers(now: number): boolean {
    const table = this.#state.existing("clock");
    const fired = this.#fire(table, now, (slot, time) => {
      table?.put(slot, NO_STATE);
      this.#callTimer(time, "onClockTimer");
    });
    return fired && (this.#node.timed || now === END || this.#expire(now));
  }

  #fireAllClockTimers(): boolean {
    this.#context.ending = true;
    return this.#fireClockTimers(END);
  }

  #expire(now: number): boolean {
    const table = this.#state.existing("expiry") as KeyedTable;
    return this.#fire(table, now, (slot, time) => {
      const expiry = table.values[slot] as number;
      if (expiry > time) table.timers.add(slot, expiry);
      else if (this.#parts.logic.ttlMs !== undefined) this.#context.clear();
      table.put(slot, expiry > time ? expiry : NO_STATE);
    });
  }

  /** Moves the context to the key of each of `table`'s timers up to `limit`, and calls `action` with its slot there. */
  #fire(table: KeyedTable | undefined, limit: number, action: (slot: number, time: number) => void): boolean {
    if (table === undefined || table.earliestTimer > limit) return true;
    const context = this.#context;
    const { main } = this.#state;
    for (let fired = 0; fired < MAX_BATCH; fired++) {
      const slot = table.takeDue(limit);
      if (slot < 0) {
        this.#settle();
        return true;
      }
      context.slot = table === main ? slot : main.slotOf(table.keys[slot]);
      context.held = main.values[context.slot];
      try {
        action(slot, table.timers.dueTime);
      } catch (error) {
        throw failureIn(this.#node.step, explainUnstorable(error, "the value"), {
          key: context.key,
        });
      }
      main.put(context.slot, context.held);
    }
    this.#settle();
    return false;
  }

  #callTimer(time: number, handler: "onTimer" | "onClockTimer"): void {
    const context = this.#context;
    if (--this.#allowance < 0) throw endlessTimers();
    if (handler === "onTimer" && time < END) context.time = time;
    else context.time = this.#node.timed && this.#present > LOADED ? this.#present : context.now;
    const outputs = this.#parts.logic[handler]?.(time, context);
    if (outputs !== undefined && outputs !== null) this.#emitAll(outputs);
  }

  /** After handlers have run: sends their outputs on, lets go of their slots, and sets the alarm for the next clock timer. */
  #settle(): void {
    const { table, emptied, output } = this.#parts;
    while (emptied.length > 0) table.freeIfEmpty(emptied.pop() as number);
    this.#storing(() => this.#state.trim());
    output.flush();
    this.#context.flushSides();
    this.#setAlarm();
  }

  #setAlarm(): void {
    const expiry = this.#node.timed ? undefined : this.#state.existing("expiry");
    const time = Math.min(this.#state.existing("clock")?.earliestTimer ?? END, expiry?.earliestTimer ?? END);
    if (time >= (this.#alarm?.time ?? END) || this.#context.ending) return;
    this.#alarm?.stop();
    const stop = this.#task.scope.after(Math.max(0, time - this.#context.now), () => {
      this.#alarm = undefined;
      this.#alarmRang = true;
      this.#task.wake();
    });
    this.#alarm = { time, stop };
  }

  /** Copies, so that later changes to state never alter an output, nor the next step's changes the state. */
  #emitAll(outputs: unknown): void {
    const { output } = this.#parts;
    const context = this.#context;
    try {
      if (Array.isArray(outputs))
        for (let i = 0; i < outputs.length; i++) output.emit(copyValue(outputs[i], false), context.time);
      else for (const item of asIterable(outputs)) output.emit(copyValue(item, false), context.time);
    } catch (error) {
      throw explainUnstorable(error, "an output");
    }
  }

  #checkEarly(): void {
    const { held } = this.#context;
    this.#earlyChecks--;
    if (held !== NO_STATE) this.#storing(() => assertPlainData([held]));
  }

  #storing<T>(encode: () => T): T {
    try {
      return encode();
    } catch (error) {
      throw this.#storingFailure(error);
    }
  }

  #storingFailure(error: unknown): unknown {
    if (!(error instanceof NotPlainData)) return failureIn(this.#node.step, error);
    const { keys, values, flags } = this.#state.main;
    const slot = values.findIndex((value, index) => value === error.record && flags[index] & LIVE);
    return failureIn(this.#node.step, notPlainData(error, "the state"), slot < 0 ? undefined : { key: keys[slot] });
  }
}

function endlessTimers(): MillraceError {
  return new MillraceError("ENDLESS_TIMERS", {
    message: "All input has ended, but onTimer keeps setting new timers.",
    fix: "Set no further timer once ctx.watermark is Infinity.",
  });
}
