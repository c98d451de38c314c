// A key's rows in order, as a B+ tree. The root is part of the key's state and every other node is a cell, so a change
// reads and checkpoints a few nodes, however many rows the key has.
import type { Cells } from "../../runtime/state/cells.ts";
import type { Compare } from "../../schema/values.ts";
import { firstWhere } from "../windows/search.ts";
import type { Row } from "./rows.ts";

/** The most rows or children of a node. */
export const MOST_ENTRIES = 64;

interface Branch {
  /** The least row of each child but the first. */
  bounds: Row[];
  /** The indexes of cells. */
  children: number[];
  /** In the root, the last index that has been given out. */
  last: number;
}

/** A tree's root. One without rows is `[]`. Nodes are not joined again: one goes when it is empty. */
export type Tree = Row[] | Branch;

export function isEmptyTree(tree: Tree): boolean {
  return Array.isArray(tree) && tree.length === 0;
}

/** Works on the trees of one name, of which each key has one. */
export class Bag {
  readonly #name: string;
  readonly #compare: Compare<Row>;
  /** The weight that the row of the last `add` had before it. */
  before = 0;

  constructor(name: string, compare: Compare<Row>) {
    this.#name = name;
    this.#compare = compare;
  }

  /** Adds the row's weight to that of its equal, or keeps the row itself. One that comes to 0 goes. Gives the new root. */
  add(cells: Cells, root: Tree, row: Row): Tree {
    if (isEmptyTree(root)) {
      this.before = 0;
      // Most keys never get a second row, and a push would leave room for 16 more.
      return [row];
    }
    this.#addBelow(cells, root, root, row);
    if (sizeOf(root) > MOST_ENTRIES) {
      const last = Array.isArray(root) ? 1 : root.last + 1;
      const grown: Branch = { bounds: [], children: [last], last };
      this.#split(cells, grown, grown, 0, root);
      return grown;
    }
    return sizeOf(root) === 0 ? [] : root;
  }

  /**
   * Visits the rows in order, from the first for which `from` holds, until `visit` returns false. With `changes`, it
   * may alter what does not count for the order.
   */
  scan(cells: Cells, node: Tree, visit: (row: Row) => unknown, from?: (row: Row) => boolean, changes = false): boolean {
    if (Array.isArray(node)) {
      for (let at = from ? firstWhere(node, from) : 0; at < node.length; at++)
        if (visit(node[at]) === false) return false;
      return true;
    }
    for (let at = from ? firstWhere(node.bounds, from) : 0; at < node.children.length; at++) {
      const child = cells.get<Tree>(this.#name, node.children[at]) as Tree;
      if (changes) cells.set(this.#name, node.children[at], child);
      if (!this.scan(cells, child, visit, from, changes)) return false;
    }
    return true;
  }

  /** The rows whose weight is positive. Others are deletes that have overtaken their inserts. */
  rows(cells: Cells, root: Tree): Row[] {
    const rows: Row[] = [];
    this.scan(cells, root, (row) => void (row[0] > 0 && rows.push(row)));
    return rows;
  }

  first(cells: Cells, root: Tree): Row | undefined {
    let found: Row | undefined;
    this.scan(cells, root, (row) => {
      if (row[0] > 0) found = row;
      return found === undefined;
    });
    return found;
  }

  /** Takes the first rows out, for as long as `holds`. Also gives the new root. */
  takeWhile(cells: Cells, root: Tree, holds: (row: Row) => boolean): [taken: Row[], root: Tree] {
    if (Array.isArray(root) && root.length === 1) return holds(root[0]) ? [root, []] : [[], root];
    const taken: Row[] = [];
    this.#takeBelow(cells, root, holds, taken);
    return [taken, sizeOf(root) === 0 ? [] : root];
  }

  /** Frees the tree's cells, and gives an empty one. */
  drop(cells: Cells, node: Tree): Tree {
    for (const index of Array.isArray(node) ? [] : node.children) {
      this.drop(cells, cells.get<Tree>(this.#name, index) as Tree);
      cells.set(this.#name, index, undefined);
    }
    return [];
  }

  #addBelow(cells: Cells, root: Tree, node: Tree, row: Row): void {
    const rows = Array.isArray(node) ? node : node.bounds;
    // Most rows come in order.
    let low = rows.length > 0 && this.#compare(rows[rows.length - 1], row) < 0 ? rows.length : 0;
    for (let high = rows.length; low < high; ) {
      const middle = (low + high) >> 1;
      const order = this.#compare(rows[middle], row);
      if (order === 0 && rows === node) {
        this.before = rows[middle][0];
        rows[middle][0] += row[0];
        if (rows[middle][0] === 0) rows.splice(middle, 1);
        return;
      }
      if (order <= 0) low = middle + 1;
      else high = middle;
    }
    if (Array.isArray(node)) {
      this.before = 0;
      if (low === node.length) node.push(row);
      else node.splice(low, 0, row);
      return;
    }
    const index = node.children[low];
    const child = cells.get<Tree>(this.#name, index) as Tree;
    this.#addBelow(cells, root, child, row);
    if (sizeOf(child) > MOST_ENTRIES) this.#split(cells, root as Branch, node, low, child);
    else cells.set(this.#name, index, sizeOf(child) > 0 ? child : undefined);
    if (sizeOf(child) > 0) return;
    node.children.splice(low, 1);
    node.bounds.splice(Math.max(0, low - 1), 1);
  }

  #takeBelow(cells: Cells, node: Tree, holds: (row: Row) => boolean, taken: Row[]): void {
    if (Array.isArray(node)) {
      let count = 0;
      while (count < node.length && holds(node[count])) count++;
      for (let at = 0; at < count; at++) taken.push(node[at]);
      node.splice(0, count);
      return;
    }
    while (node.children.length > 0) {
      const [index, before] = [node.children[0], taken.length];
      const child = cells.get<Tree>(this.#name, index) as Tree;
      this.#takeBelow(cells, child, holds, taken);
      if (taken.length > before) cells.set(this.#name, index, sizeOf(child) > 0 ? child : undefined);
      if (sizeOf(child) > 0) return;
      node.children.shift();
      node.bounds.shift();
    }
  }

  #split(cells: Cells, root: Branch, parent: Branch, at: number, node: Tree): void {
    const half = MOST_ENTRIES / 2;
    const later: Tree = Array.isArray(node)
      ? node.splice(half)
      : { bounds: node.bounds.splice(half), children: node.children.splice(half), last: 0 };
    parent.bounds.splice(
      at,
      0,
      Array.isArray(node) ? ((later as Row[])[0].slice() as Row) : (node.bounds.pop() as Row),
    );
    parent.children.splice(at + 1, 0, ++root.last);
    cells.set(this.#name, parent.children[at], node);
    cells.set(this.#name, root.last, later);
  }
}

function sizeOf(node: Tree): number {
  return Array.isArray(node) ? node.length : node.children.length;
}
