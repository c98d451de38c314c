import type { Operator, Times } from "../operator.ts";
import type { Step } from "../step.ts";
import { FanOut } from "./fan-out.ts";

/** A main output whose signals also reach the step's side outputs. */
export class WithSides extends FanOut {
  readonly #main: Operator;

  constructor(main: Operator, sides: Iterable<Operator>, step: Step) {
    super([main, ...sides], step);
    this.#main = main;
  }

  override push(records: unknown[], times: Times): void {
    this.#main.push(records, times);
  }
}
