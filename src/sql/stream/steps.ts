// Adds a query's nodes to a job's plan, and names them.
import { createHash } from "node:crypto";
import type { TableEdge } from "../../graph/job-graph.ts";
import { ConstantRows } from "../../operators/tables/constant.ts";
import { BUCKETS, heldChangesLogic } from "../../operators/tables/held-changes.ts";
import type { Field, Row, SortField } from "../../operators/tables/rows.ts";
import { copySignature } from "../../runtime/edited-queries.ts";
import type { KeyedLogic } from "../../runtime/keyed-logic.ts";
import type { Operator } from "../../runtime/operator.ts";
import type { KeyOf, Named, PlanNode, TransformNode } from "../../runtime/plan.ts";
import type { Key } from "../../runtime/state/keys.ts";
import type { Step } from "../../runtime/step.ts";
import type { Value, ValueType } from "../../schema/values.ts";
import { canFail, cannotRun, canonical, conjunctsOf, type Expression, volatileIn } from "../plan/expression.ts";
import { columnsIn, fieldFor, type NamedType, type Relation, type SortKey } from "../plan/relation.ts";
import { shortText } from "../plan/sql-text.ts";
import { Calculate, type Stage } from "./calculate.ts";
import type { Surroundings } from "./compile.ts";
import { type Times, timeOf } from "./event-times.ts";

/** What a query needs of a job that is being built. */
export interface Builder {
  add(node: PlanNode): { node: number };
  /** `captured` is whether any of the node's input comes from a database's log. */
  tapAt(node: number): { captured: boolean };
  anonymous(operation: string, partOf?: Step): Named;
  identified(operation: string, id: string): Named;
}

/** A table's rows: those of a node, after some projections and filters that have no node yet. */
export interface Edge {
  node: number;
  /** The columns of the node's own rows. */
  given: NamedType[];
  stages: Stage[];
  fields: NamedType[];
  changing: boolean;
  times: Times;
  /** Rows that are equal in these columns are on one subtask. */
  home?: number[];
  /** The steps since the last with state, in words, the latest first. */
  account: string[];
}

/** A step with state. */
export interface Holder {
  kind: string;
  text: string;
  /** What it keeps, and for how long. */
  keeps: string;
  bounded: boolean;
  /** Its part of the plan. A checkpoint fits it only if that is the same, back to the tables. */
  relation: Relation;
}

export function edgeAt(node: number, fields: NamedType[], changing: boolean, times: Times, name: string): Edge {
  return { node, given: fields, stages: [], fields, changing, times: changing ? [] : times, account: [name] };
}

export function typesOf({ fields }: Pick<Edge, "fields">): ValueType[] {
  return fields.map(({ type }) => type);
}

export function tableEdgeOf(fields: NamedType[], changing: boolean): TableEdge {
  return { columns: fields.map(({ name, type }) => ({ name, type: type.sql })), changing };
}

export function assertRepeatable(expression: Expression, where: string): void {
  const found = volatileIn(expression);
  if (!found) return;
  throw cannotRun(
    `${found.name === "$now" ? "The clock" : `${found.name}()`} ${where}`,
    found.place,
    found.name === "$now"
      ? "Its rows would go stale. Compare a timestamp with now() plus or minus a constant interval in WHERE, as in placed > now() - INTERVAL 1 HOUR."
      : "A delete would not match the row that it takes back. Use a hash of the row's columns, or call it ahead of any step that changes rows.",
  );
}

export function projected(
  edge: Edge,
  expressions: Expression[],
  fields = expressions.map((each) => fieldFor(each, edge.fields)),
): Edge {
  if (edge.changing) for (const each of expressions) assertRepeatable(each, "over rows that change");
  if (canonical(expressions) === canonical(columnsIn(edge))) return { ...edge, fields };
  const home = edge.home?.map((index) => expressions.findIndex((each) => each.op === "column" && each.index === index));
  return {
    ...edge,
    home: home?.includes(-1) ? undefined : home,
    stages: [...edge.stages, { expressions }],
    fields,
    times: expressions.map((each) => timeOf(each, edge.times)),
  };
}

export function filtered(edge: Edge, condition: Expression): Edge {
  if (edge.changing) assertRepeatable(condition, "over rows that change");
  // A row that a plain condition takes out never meets one that could fail.
  const ordered = conjunctsOf(condition).sort((a, b) => +canFail(a) - +canFail(b));
  return {
    ...edge,
    stages: [...edge.stages, ...ordered.map((each) => ({ condition: each }))],
    account: [`WHERE ${shortText(condition, edge.fields)}`, ...edge.account],
  };
}

/** Gives each expression that a step reads a column of the step's input. */
export class Columns {
  readonly expressions: Expression[];

  constructor(first: Expression[]) {
    this.expressions = [...first];
  }

  readonly field = (expression: Expression): Field => {
    const text = canonical(expression);
    const found = this.expressions.findIndex((each) => canonical(each) === text);
    return { at: found >= 0 ? found + 1 : this.expressions.push(expression), type: expression.type };
  };

  readonly sortField = ({ by, ...direction }: SortKey): SortField => ({ ...this.field(by), ...direction });
}

export class Steps {
  /** What the ids of steps with state start with. */
  prefix: string;
  readonly holders: (Holder & { id: string; account: string[] })[] = [];
  /** The ids of the steps that keep a table's rows by key. */
  readonly keepers: string[] = [];
  readonly functions: Surroundings["functions"];
  /** Whether no text in a row is a slice of a larger one, which state would then keep alive. */
  ownsText = false;
  /** By prefix, where a result is written, if that can be told. */
  readonly destinations = new Map<string, string>();
  readonly builder: Builder;
  readonly #hashes = new Map<Relation, string>();
  /** For each prefix that a query has been added under, the hashes of its results that change. */
  readonly #results = new Map<string, string[]>();
  readonly #held = new Map<string, number>();
  readonly #calculations = new Map<string, number>();

  constructor(builder: Builder, prefix: string, functions?: Surroundings["functions"]) {
    this.builder = builder;
    this.prefix = prefix;
    this.functions = functions;
  }

  /** The same for the same plan, whatever its columns are called and wherever it stands in a script. */
  hashOf(relation: Relation): string {
    const { inputs, fields, ...own } = relation;
    const known = this.#hashes.get(relation);
    if (known) return known;
    const columns = fields.map(({ name, type }) => (relation.kind === "scan" ? [name, type.sql] : type.sql));
    const hash = createHash("sha256")
      .update(canonical([own, columns, inputs.map((input) => this.hashOf(input))]))
      .digest("hex")
      .slice(0, 16);
    this.#hashes.set(relation, hash);
    return hash;
  }

  /** The node that has the edge's rows. */
  nodeOf(edge: Edge, partOf?: Step): number {
    const { node, stages, given, changing } = edge;
    if (stages.length === 0) return node;
    const text = canonical([node, stages]);
    const input = { types: typesOf({ fields: given }), changing };
    const create: TransformNode["create"] = (next, step, task) =>
      new Calculate(next, step, input, stages, { functions: this.functions, now: () => task.scope.clock.now() });
    const words = [`SELECT ${listed(edge.fields.map(({ name }) => name))}`, ...edge.account.slice(0, -1)].join(" ");
    if (!this.#calculations.has(text))
      this.#calculations.set(text, this.transform(node, edge, partOf ?? words, create));
    return this.#calculations.get(text) as number;
  }

  /** `step` is the step that the node is part of, or the words for one of its own. Without `output`, it sends records. */
  transform(
    input: number,
    output: Pick<Edge, "fields" | "changing"> | undefined,
    step: Step | string,
    create: TransformNode["create"],
  ): number {
    const table = output && tableEdgeOf(output.fields, output.changing);
    return this.builder.add({
      kind: "transform",
      ...this.#named("select", step),
      inputs: [input],
      timed: false,
      table,
      create,
    }).node;
  }

  union(inputs: number[], step: Step | string, output?: Pick<Edge, "fields" | "changing">): number {
    const table = output && tableEdgeOf(output.fields, output.changing);
    return this.builder.add({
      kind: "union",
      ...this.#named("union", step),
      inputs,
      timed: false,
      table,
      direct: true,
    }).node;
  }

  exchange(
    input: number,
    keyOf: (row: Row) => Key,
    step: Step | string,
    isForAll?: (record: unknown) => boolean,
  ): number {
    return this.builder.add({
      kind: "exchange",
      ...this.#named("keyBy", step),
      inputs: [input],
      timed: false,
      keyOf: keyOf as KeyOf,
      isForAll,
      direct: this.ownsText,
    }).node;
  }

  /** `inputOf` adds the nodes that bring `inputs` to the step. */
  keyed(
    holder: Holder,
    inputs: Edge[],
    inputOf: (step: Step) => number,
    keyOf: (row: Row) => Key,
    logic: KeyedLogic,
    output: Pick<Edge, "fields" | "changing" | "times" | "home">,
  ): Edge {
    const { fields, changing, times } = output;
    const account = inputs.map((edge) => edge.account.join(" of "));
    const { named, signature } = this.hold(holder, account);
    const shuffled = this.exchange(inputOf(named.step), keyOf, named.step);
    const table = tableEdgeOf(fields, changing);
    const { node } = this.builder.add({
      kind: "keyed",
      ...named,
      inputs: [shuffled],
      timed: false,
      table,
      keyOf: keyOf as KeyOf,
      signature,
      logic,
    });
    return { ...edgeAt(node, fields, changing, times, named.name), home: output.home };
  }

  /** The step that holds a result's changes until they may leave. `codeOf` is the same for those that must leave together. */
  held(input: number, edge: Edge, codeOf: (row: Row) => number): number {
    const count = (this.#held.get(this.prefix) ?? 0) + 1;
    this.#held.set(this.prefix, count);
    const named = this.builder.identified("sql", `${this.prefix}/changes-${count}`);
    const keyOf = (row: Row): number => codeOf(row) % BUCKETS;
    return this.builder.add({
      kind: "keyed",
      ...named,
      inputs: [this.exchange(input, keyOf, named.step)],
      timed: false,
      table: tableEdgeOf(edge.fields, true),
      keyOf: keyOf as KeyOf,
      signature: `the changes of (${edge.fields.map(({ type }) => type.sql).join(", ")})`,
      logic: heldChangesLogic(typesOf(edge)),
    }).node;
  }

  /** `anchor` is any node that barriers reach. */
  constant(anchor: number, relation: Relation, rows: Value[][]): Edge {
    const holder = {
      kind: "values",
      text: "VALUES",
      keeps: "whether its rows have been sent",
      bounded: true,
      relation,
    };
    const { named, signature } = this.hold(holder, []);
    return edgeAt(this.#constant(anchor, named, signature, rows), relation.fields, false, [], "VALUES");
  }

  addResult(relation: Relation, { changing }: Edge): void {
    const earlier = this.#results.get(this.prefix) ?? [];
    this.#results.set(this.prefix, changing ? [...earlier, this.hashOf(relation)] : earlier);
  }

  /** Stores which steps have state. A step that a later query added would otherwise start empty, halfway through its input. */
  guard(anchor: number, id: string): void {
    const named = { ...this.builder.identified("sql", id), queries: [...this.#results.keys()] };
    this.#constant(anchor, named, `a query with the steps [${this.holders.map((holder) => holder.id).join(", ")}]`, []);
    // After any edit, or at another destination, the deletes of a result that changes would miss the rows that it has written.
    for (const [prefix, hashes] of this.#results) {
      if (hashes.length === 0) continue;
      const store = (name: string, signature: string): void => {
        const own = { ...this.builder.identified("sql", `${prefix}/${name}-1`), step: named.step, partOf: named.step };
        this.#constant(anchor, own, signature, []);
      };
      store("result", `a result that changes (plan ${hashes.toSorted().join(", ")})`);
      if (this.destinations.has(prefix)) store("destination", `changes that go to ${this.destinations.get(prefix)}`);
    }
  }

  /** Stores that the sink has had all of the edge's changes. */
  noteCopy({ node }: Edge, { name, step }: Named, destination = name): void {
    const named = { ...this.builder.identified("sql", `${name}/copy`), step, partOf: step };
    const signature = copySignature(destination);
    const create = (next: Operator): ConstantRows => new ConstantRows(next, named.name, signature, [], true);
    this.builder.add({ kind: "stateful", ...named, inputs: [node], timed: false, signature, create });
  }

  #constant(anchor: number, named: Named, signature: string, rows: Value[][]): number {
    return this.builder.add({
      kind: "stateful",
      ...named,
      inputs: [anchor],
      timed: false,
      signature,
      create: (next, task) =>
        new ConstantRows(
          next,
          named.name,
          signature,
          task.deployment.subtask === 0 ? rows.map((row) => [1, ...row]) : [],
        ),
    }).node;
  }

  /** Names a step that has state. */
  hold(holder: Holder, account: string[]): { named: Named; signature: string } {
    const stem = `${this.prefix}/${holder.kind}-`;
    const id = stem + (this.holders.filter((each) => each.id.startsWith(stem)).length + 1);
    const named = this.builder.identified("sql", id);
    this.holders.push({ ...holder, id, account });
    const signature = `${holder.text}${account.length > 0 ? ` of ${account.join(" and ")}` : ""} (plan ${this.hashOf(holder.relation)})`;
    return {
      named: { ...named, text: holder.text, step: { ...named.step, label: `${named.step.label}, ${holder.text}` } },
      signature,
    };
  }

  #named(operation: string, step: Step | string): Named {
    if (typeof step !== "string") return this.builder.anonymous(operation, step);
    const named = this.builder.anonymous(operation);
    return { ...named, text: step, step: { ...named.step, label: step } };
  }
}

export function listed(texts: string[]): string {
  const text = texts.join(", ");
  return text.length > 100 ? `${text.slice(0, 99)}…` : text;
}
