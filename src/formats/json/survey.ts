// Looks at every value of a JSON text, byte by byte, for the evidence that types its columns. It builds no record.

import { addNumber, type Evidence, Kind, noEvidence, Trait } from "../../schema/evidence.ts";
import { addScanned, scanNumber, TextOfBytes } from "../../schema/evidence-of-bytes.ts";
import { knownNumbers, literal } from "../../schema/known-values.ts";
import { MAX_COLUMNS } from "../../schema/types.ts";
import {
  BACKSLASH,
  CLOSE_BRACE,
  CLOSE_BRACKET,
  COMMA,
  CR,
  LF,
  OPEN_BRACE,
  OPEN_BRACKET,
  QUOTE,
  SPACE,
  TAB,
} from "../bytes.ts";
import { anyOf } from "../known-rows.ts";

export const FAILED = -1;

const COLON = 0x3a;
const LOWER_CASE_BIT = 0x20;
const MAX_DEPTH = 100;
/** A nested object with more different keys than this is a dictionary, and stays JSON. */
const MAX_NESTED_FIELDS = 1000;
const MOST_PATTERNS = 300;
const PLAIN_CHARACTERS = String.raw`[^"\\\0-\x1f]*`;
const ESCAPE = String.raw`\\(?:["\\/bfnrt]|u(?![dD][89a-fA-F])[\da-fA-F]{4}|u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2})`;
const ANY_STRING = `"${PLAIN_CHARACTERS}(?:${ESCAPE}${PLAIN_CHARACTERS})*"`;
const NUMBER = /^-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?$/;

/** A place in the records, such as a field of a field. */
class Place {
  readonly evidence = noEvidence();
  readonly text = new TextOfBytes();
  /** The field's name, as it was written, with its closing quote. */
  readonly key: Uint8Array;
  /** The field that came first in the last object here, and the one that came after this field. */
  first: Place | undefined;
  next: Place | undefined;
  element: Place | undefined;
  fields: Map<string, Place> | undefined;
  /** Counts the objects here. A field has the count of the last that held it. */
  objects = 0;
  lastObject = 0;
  /** How many fields have been in every object so far. */
  steadyFields = 0;
  steady = false;

  constructor(key: Uint8Array = new Uint8Array()) {
    this.key = key;
  }
}

/** Its methods give the index behind what they have read. The text must end in a byte that JSON has no use for. */
export class JsonSurvey {
  /** Whether nothing was met that other readers may refuse or read otherwise, such as a key that is repeated. */
  regular = true;
  readonly #root = new Place();
  readonly #lineEnd: number;

  /** With `oneLine`, a line end inside a record fails it. */
  constructor(oneLine: boolean) {
    this.#lineEnd = oneLine ? SPACE : LF;
  }

  get evidence(): Evidence {
    return this.#root.evidence;
  }

  /** The evidence of a record that FAILED may have been added in part. That can only widen a type. */
  record(bytes: Buffer, start: number): number {
    return this.#value(bytes, start, this.#root, 0);
  }

  /** The pattern of a line that adds nothing to the evidence. */
  knownLine(): string {
    return `${knownValue(this.#root, { left: MOST_PATTERNS })}\\r?\\n`;
  }

  /** For text that was passed over by that pattern. */
  allowText(length: number, place = this.#root): void {
    place.evidence.longest = Math.max(place.evidence.longest, length);
    for (const inner of [place.element ?? [], ...(place.fields?.values() ?? [])].flat()) this.allowText(length, inner);
  }

  skipSpace(bytes: Buffer, start: number): number {
    let index = start;
    for (let byte = bytes[index]; byte <= SPACE; byte = bytes[++index])
      if (byte !== SPACE && byte !== TAB && byte !== CR && byte !== this.#lineEnd) break;
    return index;
  }

  #value(bytes: Buffer, start: number, place: Place, depth: number): number {
    const byte = bytes[start];
    if (byte === QUOTE) return this.#string(bytes, start + 1, place);
    if (byte < OPEN_BRACKET) return number(bytes, start, place.evidence);
    if (byte === OPEN_BRACE || byte === OPEN_BRACKET) {
      if (depth === MAX_DEPTH) return FAILED;
      const first = this.skipSpace(bytes, start + 1);
      return byte === OPEN_BRACE ? this.#object(bytes, first, place, depth) : this.#list(bytes, first, place, depth);
    }
    const word = byte === 0x74 ? "true" : byte === 0x66 ? "false" : "null";
    for (let at = 0; at < word.length; at++) if (bytes[start + at] !== word.charCodeAt(at)) return FAILED;
    place.evidence.kinds |= byte === 0x6e ? Kind.NULL : Kind.BOOLEAN;
    return start + word.length;
  }

  #string(bytes: Buffer, start: number, { evidence, text }: Place): number {
    let end = start;
    let byte = bytes[end];
    while (byte > QUOTE ? byte !== BACKSLASH : byte >= SPACE && byte !== QUOTE) byte = bytes[++end];
    if (byte === QUOTE) {
      if (!text.addKnown(evidence, bytes, start, end)) text.add(evidence, bytes.toString("utf8", start, end));
      return end + 1;
    }
    end = this.#endOfString(bytes, end);
    if (end === FAILED) return FAILED;
    if (evidence.kinds & Kind.TEXT) evidence.longest = Math.max(evidence.longest, end - start);
    else text.add(evidence, JSON.parse(bytes.toString("utf8", start - 1, end)));
    return end;
  }

  #endOfString(bytes: Buffer, start: number): number {
    for (let index = start; bytes[index] >= SPACE; index++) {
      if (bytes[index] === QUOTE) return index + 1;
      if (bytes[index] !== BACKSLASH) continue;
      const mark = bytes[++index];
      if (mark !== 0x75) {
        if (!'"\\/bfnrt'.includes(String.fromCharCode(mark))) return FAILED;
        continue;
      }
      const code = hexAt(bytes, index + 1);
      if (Number.isNaN(code)) return FAILED;
      index += 4;
      if (code < 0xd800 || code > 0xdfff) continue;
      if (code < 0xdc00 && bytes[index + 1] === BACKSLASH && hexAt(bytes, index + 3) >> 10 === 0x37) index += 6;
      else this.regular = false;
    }
    return FAILED;
  }

  #list(bytes: Buffer, start: number, place: Place, depth: number): number {
    place.element ??= new Place();
    place.evidence.element = place.element.evidence;
    place.evidence.kinds |= Kind.LIST;
    if (bytes[start] === CLOSE_BRACKET) return start + 1;
    for (let index = start; ; index = this.skipSpace(bytes, index + 1)) {
      index = this.#value(bytes, index, place.element, depth + 1);
      if (index === FAILED) return FAILED;
      index = this.skipSpace(bytes, index);
      if (bytes[index] !== COMMA) return bytes[index] === CLOSE_BRACKET ? index + 1 : FAILED;
    }
  }

  #object(bytes: Buffer, start: number, place: Place, depth: number): number {
    const object = ++place.objects;
    let index = start;
    let steady = 0;
    let previous: Place | undefined;
    for (let more = bytes[index] !== CLOSE_BRACE; more; ) {
      if (bytes[index++] !== QUOTE) return FAILED;
      let field = previous ? previous.next : place.first;
      if (field !== undefined && startsWith(bytes, index, field.key)) index += field.key.length;
      else {
        const end = this.#endOfString(bytes, index);
        if (end === FAILED) return FAILED;
        field = fieldOf(place, bytes.subarray(index - 1, end), depth === 0 ? MAX_COLUMNS : MAX_NESTED_FIELDS);
        if (previous) previous.next = field;
        else place.first = field;
        index = end;
      }
      if (field.lastObject === object) this.regular = false;
      else if (field.steady) steady++;
      field.lastObject = object;
      previous = field;
      if (bytes[index] !== COLON) index = this.skipSpace(bytes, index);
      if (bytes[index++] !== COLON) return FAILED;
      if (bytes[index] <= SPACE) index = this.skipSpace(bytes, index);
      index = this.#value(bytes, index, field, depth + 1);
      if (index === FAILED) return FAILED;
      if (bytes[index] <= SPACE) index = this.skipSpace(bytes, index);
      more = bytes[index] === COMMA;
      if (more && bytes[++index] <= SPACE) index = this.skipSpace(bytes, index);
    }
    if (bytes[index] !== CLOSE_BRACE) return FAILED;
    if (steady < place.steadyFields || !(place.evidence.kinds & Kind.OBJECT)) noteAbsent(place);
    return index + 1;
  }
}

/** Fields must come in the order in which they were first met, which also rules out a repeated one. */
function knownValue({ evidence, text, element, fields }: Place, budget: { left: number }): string {
  const { kinds } = evidence;
  if (--budget.left < 0) return anyOf([]);
  const known = [
    ...knownNumbers(evidence),
    ...(kinds & Kind.TEXT ? [ANY_STRING] : text.knownTimes.map((time) => `"${time}"`)),
  ];
  if (kinds & Kind.BOOLEAN) known.push("true|false");
  if (kinds & Kind.NULL) known.push("null");
  if (element) known.push(`\\[(?:${knownValue(element, budget)}(?:, ?(?![\\] ])|(?=\\])))*\\]`);
  if (kinds & Kind.OBJECT) {
    const members = [...(fields?.values() ?? [])].map((field) => {
      const key = literal(Buffer.from(field.key).toString());
      return `(?:"${key}: ?${knownValue(field, budget)}(?:, ?(?=")|(?=\\})))${field.evidence.kinds & Kind.NULL ? "?" : ""}`;
    });
    known.push(`\\{${members.join("")}\\}`);
  }
  return anyOf(known);
}

function number(bytes: Buffer, start: number, evidence: Evidence): number {
  const end = scanNumber(bytes, start);
  if (end !== FAILED && (bytes[end] | LOWER_CASE_BIT) !== 0x65) {
    // What ends with the text may go on.
    if (bytes[end] === 0) return FAILED;
    addScanned(evidence, bytes, start, end);
    return end;
  }
  let stop = start;
  while (bytes[stop] > SPACE && bytes[stop] !== COMMA && (bytes[stop] | LOWER_CASE_BIT) !== CLOSE_BRACE) stop++;
  const text = bytes.toString("latin1", start, stop);
  if (!NUMBER.test(text) || bytes[stop] === 0) return FAILED;
  addNumber(evidence, text);
  return stop;
}

/** `quoted` is a key with its quotes. */
function fieldOf(place: Place, quoted: Buffer, most: number): Place {
  const { evidence } = place;
  place.fields ??= new Map();
  evidence.fields ??= new Map();
  const name: string = JSON.parse(quoted.toString());
  const known = place.fields.get(name);
  if (known) return known;
  const field = new Place(new Uint8Array(quoted.subarray(1)));
  if (place.fields.size >= most) evidence.traits |= Trait.MANY_FIELDS;
  else {
    place.fields.set(name, field);
    evidence.fields.set(name, field.evidence);
  }
  if (evidence.kinds & Kind.OBJECT) field.evidence.kinds |= Kind.NULL;
  else field.steady = true;
  return field;
}

/** After an object that is the first here, or that lacks a field which all before it had. */
function noteAbsent(place: Place): void {
  place.evidence.kinds |= Kind.OBJECT;
  place.evidence.fields ??= new Map();
  place.steadyFields = 0;
  for (const field of place.fields?.values() ?? []) {
    field.steady &&= field.lastObject === place.objects;
    if (field.steady) place.steadyFields++;
    else field.evidence.kinds |= Kind.NULL;
  }
}

function startsWith(bytes: Buffer, start: number, key: Uint8Array): boolean {
  for (let at = 0; at < key.length; at++) if (bytes[start + at] !== key[at]) return false;
  return true;
}

function hexAt(bytes: Buffer, start: number): number {
  let code = 0;
  for (let index = start; index < start + 4; index++)
    code = code * 16 + Number.parseInt(String.fromCharCode(bytes[index]), 16);
  return code;
}
