// The timers of a keyed table.

/** One key's timers: none, one, or several in rising order. */
export type KeyTimers = undefined | number | number[];

/** The timers of an operator's keys, by slot, and a heap that finds the earliest. */
export class Timers {
  readonly #bySlot: (undefined | number | Set<number>)[] = [];
  // A deleted timer stays in the heap until it surfaces, or until too many have gathered.
  #times: number[] = [];
  #slots: number[] = [];
  #count = 0;
  /** The time of the timer that `takeDue` last returned. */
  dueTime = 0;

  get count(): number {
    return this.#count;
  }

  /** A lower bound on the time of the earliest timer. */
  get earliest(): number {
    return this.#times.length > 0 ? this.#times[0] : Number.POSITIVE_INFINITY;
  }

  has(slot: number): boolean {
    return slot < this.#bySlot.length && this.#bySlot[slot] !== undefined;
  }

  /** A copy of a slot's timers. */
  of(slot: number): KeyTimers {
    const held = slot < this.#bySlot.length ? this.#bySlot[slot] : undefined;
    return typeof held === "object" ? [...held].sort((a, b) => a - b) : held;
  }

  add(slot: number, time: number): void {
    while (this.#bySlot.length <= slot) this.#bySlot.push(undefined);
    const held = this.#bySlot[slot];
    if (held === time || (typeof held === "object" && held.has(time))) return;
    if (held === undefined) this.#bySlot[slot] = time;
    else if (typeof held === "number") this.#bySlot[slot] = new Set([held, time]);
    else held.add(time);
    this.#count++;
    if (this.#times.length > this.#count * 2 + this.#bySlot.length / 16 + 1024) this.#rebuild();
    else this.#push(time, slot);
  }

  /** Deletes a timer. False if there was no such timer. */
  delete(slot: number, time: number): boolean {
    if (!this.has(slot)) return false;
    const held = this.#bySlot[slot];
    if (held === time) this.#bySlot[slot] = undefined;
    else if (typeof held !== "object" || !held.delete(time)) return false;
    else if (held.size === 1) [this.#bySlot[slot]] = held;
    this.#count--;
    return true;
  }

  /** Replaces all of a slot's timers. */
  set(slot: number, timers: KeyTimers): void {
    if (timers === undefined && !this.has(slot)) return;
    for (const time of listOf(this.of(slot))) this.delete(slot, time);
    for (const time of listOf(timers)) this.add(slot, time);
  }

  /** Removes the earliest timer at or before `watermark` and returns its slot, or -1 if there is none. */
  takeDue(watermark: number, scan?: { preserve(slot: number): void }): number {
    while (this.#times.length > 0 && this.#times[0] <= watermark) {
      const slot = this.#slots[0];
      this.dueTime = this.#times[0];
      this.#pop();
      scan?.preserve(slot);
      if (this.delete(slot, this.dueTime)) return slot;
    }
    return -1;
  }

  #rebuild(): void {
    this.#times = [];
    this.#slots = [];
    for (const [slot, timers] of this.#bySlot.entries()) {
      if (timers !== undefined) for (const time of listOf(timers)) this.#push(time, slot);
    }
  }

  #push(time: number, slot: number): void {
    const times = this.#times;
    const slots = this.#slots;
    let at = times.push(time) - 1;
    slots.push(slot);
    for (let parent = (at - 1) >> 1; at > 0 && times[parent] > time; at = parent, parent = (at - 1) >> 1) {
      times[at] = times[parent];
      slots[at] = slots[parent];
    }
    times[at] = time;
    slots[at] = slot;
  }

  #pop(): void {
    const times = this.#times;
    const slots = this.#slots;
    const time = times.pop() as number;
    const slot = slots.pop() as number;
    if (times.length === 0) return;
    let at = 0;
    for (let child = 1; child < times.length; at = child, child = at * 2 + 1) {
      if (child + 1 < times.length && times[child + 1] < times[child]) child++;
      if (times[child] >= time) break;
      times[at] = times[child];
      slots[at] = slots[child];
    }
    times[at] = time;
    slots[at] = slot;
  }
}

function listOf(timers: KeyTimers | Set<number>): number[] {
  return timers === undefined ? [] : typeof timers === "number" ? [timers] : [...timers];
}
