// Keeps each key's row, to turn the changes of `schema/keyed-change.ts` into inserts and deletes.
import { MillraceError } from "../../base/errors.ts";
import { Backlog } from "../../runtime/backlog.ts";
import type { KeyedLogic } from "../../runtime/keyed-logic.ts";
import { type Barrier, Chained, type Operator, type Pump } from "../../runtime/operator.ts";
import type { KeyedStep, Peers } from "../../runtime/plan.ts";
import { hashKey, isComposite, type Key, ownerOf } from "../../runtime/state/keys.ts";
import type { TaskContext } from "../../runtime/task-context.ts";
import { FIRST_VALUE, KEY, type KeyedChange, OP, Op, TABLE } from "../../schema/keyed-change.ts";
import type { Compare, ValueType } from "../../schema/values.ts";
import { fieldsOf, orderOf, type Row, weighted } from "./rows.ts";

type HandOver = [ticket: number, row: Row | undefined];

/** The state of a key whose last change was an ADD or a SUBTRACT. `first` is the row ahead of that transaction. */
interface Tally {
  transaction: number;
  first: Row | undefined;
  nets: Row[];
  row: Row | undefined;
}

export function isForAll(change: unknown): boolean {
  return (change as KeyedChange)[OP] === Op.CLEAR;
}

/** Passes on the changes of one table. One that is for all subtasks gets a batch of its own. */
export class ChangesOfTable extends Chained {
  readonly #table: number;

  constructor(next: Operator, table: number) {
    super(next);
    this.#table = table;
  }

  push(records: unknown[]): void {
    let own: KeyedChange[] = [];
    for (const change of records as KeyedChange[]) {
      if (change[TABLE] !== this.#table) continue;
      if (change[OP] !== Op.CLEAR) own.push(change);
      else {
        for (const batch of own.length > 0 ? [own, [change]] : [[change]]) this.next.push(batch, undefined);
        own = [];
      }
    }
    if (own.length > 0) this.next.push(own, undefined);
  }
}

/** The handlers of the keyed step, and the operator ahead of it. Each subtask needs its own pair. */
export function rowsByKey(name: string, types: ValueType[]) {
  const compare = orderOf(fieldsOf(types));
  let handOver: (key: Key, message: HandOver) => void;
  const logic: KeyedLogic = {
    ownsOutputs: true,
    spills: true,
    fixedKeys: true,
    onRecord(record, context) {
      const change = record as KeyedChange;
      const op = change[OP];
      const state = context.state as Row | Tally | undefined;
      const before = rowOf(state);
      if (op === Op.HAND_OVER) handOver(change[FIRST_VALUE + 1] as Key, [change[FIRST_VALUE] as number, before]);
      const isGone = op === Op.REMOVE || op === Op.HAND_OVER || (op === Op.PATCH_IF_THERE && !before);
      const next = isGone ? undefined : op >= Op.ADD ? tallied(state, change, compare) : written(change, before, name);
      const row = rowOf(next);
      if (row === undefined) {
        context.clear();
        return before && [weighted(before, -1)];
      }
      context.state = next;
      if (before === undefined) return [row];
      return compare(before, row) === 0 && !differsInSign(before, row) ? undefined : [weighted(before, -1), row];
    },
  };
  const ahead = (step: KeyedStep, task: TaskContext, peers: Peers): Operator & Pump => {
    const { parallelism, deployment } = task;
    const sequence = new InLogOrder(step, name);
    const send = peers<HandOver>((_, [ticket, row]) => {
      sequence.handedOver.set(ticket, row);
      task.wake();
    });
    handOver = (key, message) =>
      send(ownerOf(hashKey(key) % deployment.keyGroups, parallelism, deployment.keyGroups), message);
    return sequence;
  };
  return { logic, ahead };
}

function rowOf(state: Row | Tally | undefined): Row | undefined {
  return state === undefined || Array.isArray(state) ? state : state.row;
}

function written(change: KeyedChange, before: Row | undefined, name: string): Row {
  const row = change.slice(KEY) as Row;
  row[0] = 1;
  if (change[OP] !== Op.PUT) patch(row, 1, before, name);
  return row;
}

/** The key's row is the one that its transaction has added more often than it has taken it out. */
function tallied(state: Row | Tally | undefined, change: KeyedChange, compare: Compare<Row>): Tally {
  const [transaction, row] = [change.at(-1) as number, change.slice(KEY, -1) as Row];
  const goesOn = state !== undefined && !Array.isArray(state) && state.transaction === transaction;
  const { first, nets } = goesOn ? state : { first: rowOf(state), nets: [] as Row[] };
  row[0] = change[OP] === Op.ADD ? 1 : -1;
  const same = nets.find((net) => compare(net, row) === 0);
  if (same) same[0] += row[0];
  const left = (same ? nets : [...nets, row]).filter((net) => net[0] !== 0);
  const added = left.find((net) => net[0] > 0);
  return { transaction, first, nets: left, row: added ? weighted(added, 1) : left.length > 0 ? undefined : first };
}

/** Fills the values that are undefined. Those of `target` start at `first`. */
function patch(target: unknown[], first: number, before: Row | undefined, name: string): void {
  if (!before) {
    throw new MillraceError("CAPTURE_BROKEN", {
      message: `The log changes a row of ${name} that neither the snapshot nor the log has given.`,
      fix: "Start the job anew, so that it takes a new snapshot.",
    });
  }
  for (let at = 1; at < before.length; at++)
    if (target[first + at - 1] === undefined) target[first + at - 1] = before[at];
}

/** SQL's order takes -0 for 0. */
function differsInSign(before: Row, row: Row): boolean {
  return row.some((value, at) => value === 0 && !Object.is(value, before[at]));
}

/**
 * Does what one key cannot: it turns a CLEAR into a REMOVE for each key, and holds all changes behind a CLAIM until
 * its row has come from the subtask of its old key. That subtask never waits for a later change, so none waits for good.
 */
class InLogOrder implements Operator, Pump {
  readonly handedOver = new Map<number, Row | undefined>();
  readonly #step: KeyedStep;
  readonly #name: string;
  readonly #backlog: Backlog;
  #awaited: number | undefined;

  constructor(step: KeyedStep, name: string) {
    this.#step = step;
    this.#name = name;
    this.#backlog = new Backlog(step);
  }

  get ready(): boolean {
    return this.#backlog.ready;
  }

  push(records: unknown[]): void {
    const changes = records as KeyedChange[];
    if (isForAll(changes[0])) this.#clear(changes[0]);
    else {
      let from = 0;
      this.#backlog.add(() => {
        let to = from;
        while (to < changes.length && (changes[to][OP] !== Op.CLAIM || this.#claim(changes[to]))) to++;
        if (to > from) this.#step.push(to - from === changes.length ? changes : changes.slice(from, to), undefined);
        from = to;
        return from === changes.length;
      });
    }
  }

  watermark(time: number): void {
    this.#backlog.add(() => this.#step.watermark(time));
  }

  idle(): void {
    this.#backlog.add(() => this.#step.idle());
  }

  barrier(barrier: Barrier): void {
    this.#backlog.add(() => this.#step.barrier(barrier));
  }

  end(): void {
    this.#backlog.add(() => this.#step.end());
  }

  pump(): boolean {
    return (this.#awaited === undefined || this.handedOver.has(this.#awaited)) && this.#backlog.pump();
  }

  /** Makes a PUT of it, if its row is there. */
  #claim(change: KeyedChange): boolean {
    const ticket = change.at(-1) as number;
    this.#awaited = this.handedOver.has(ticket) ? undefined : ticket;
    if (this.#awaited !== undefined) return false;
    change.pop();
    change[OP] = Op.PUT;
    patch(change, FIRST_VALUE, this.handedOver.get(ticket), this.#name);
    return this.handedOver.delete(ticket);
  }

  #clear([, table, head]: KeyedChange): void {
    let batches: Iterator<Key[]> | undefined;
    this.#backlog.add(() => {
      if (!this.#step.ready) return false;
      batches ??= this.#step.keyBatches();
      const { done, value = [] } = batches.next() as IteratorResult<Key[], undefined>;
      const keys = value.filter((key) => head === null || (isComposite(key) && key[0] === head));
      const removals = keys.map((key) => [Op.REMOVE, table, key]);
      if (removals.length > 0) this.#step.push(removals, undefined);
      return done === true;
    });
  }
}
