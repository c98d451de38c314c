// Changes to a statement's text, through which an error's position still finds the user's own words.
export interface Edit {
  start: number;
  end: number;
  text: string;
}

export interface EditedText {
  text: string;
  original: string;
  /** A position within an edit's text gives the edit's start. */
  originalOffset(offset: number): number;
}

/** The edits must not overlap. */
export function edited(original: string, edits: readonly Edit[] = []): EditedText {
  const sorted = edits.toSorted((a, b) => a.start - b.start);
  let [text, copiedTo] = ["", 0];
  for (const edit of sorted) {
    text += original.slice(copiedTo, edit.start) + edit.text;
    copiedTo = edit.end;
  }
  return {
    text: text + original.slice(copiedTo),
    original,
    originalOffset(offset) {
      let grown = 0;
      for (const {
        start,
        end,
        text: { length },
      } of sorted) {
        if (offset < start + grown + length) return Math.min(start, offset - grown);
        grown += length - (end - start);
      }
      return offset - grown;
    },
  };
}
