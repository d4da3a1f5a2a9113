// Pasted numbers as a query: a row, a column, a block with a row or a column for each channel, or JSON.

function numberOf(word) {
  if (/^(nan|null|na|\?|)$/i.test(word)) return null;
  if (!isFinite(word)) throw new Error(`“${word.slice(0, 40)}” is not a number. Paste only the values.`);
  return +word;
}

function rowOf(line) {
  if (/\d,\d/.test(line) && /[;\t]|\d +[-+\d]/.test(line)) {
    throw new Error("Some commas here look like decimal marks. Write decimals with a point.");
  }
  return line.replace(/[,;]$/, "").split(/ *[,;\t] *| +/).map(numberOf);
}

export function pastedValues(text, channels) {
  const lines = text.trim().split(/ *\n */); // a blank line in a column is a missing value
  if (!lines[0]) throw new Error("Paste some numbers first.");
  if (lines[0].startsWith("[")) {
    let values;
    try {
      values = JSON.parse(text);
    } catch {
      // NumPy prints one list without commas, and over several lines.
      if (channels > 1) throw new Error("This is not JSON. Paste a list of numbers for each channel.");
      return rowOf(lines.join(" ").replace(/^\[ *| *\]$/g, ""));
    }
    if (values.flat().includes(Infinity) || values.flat().includes(-Infinity)) throw new Error("A number is too large.");
    return values;
  }
  const rows = lines.map(rowOf);
  if (rows.length === channels) return channels > 1 ? rows : rows[0];
  if (rows.every((row) => row.length === channels)) {
    return channels > 1 ? rows[0].map((_, channel) => rows.map((row) => row[channel])) : rows.flat();
  }
  const wanted = channels > 1 ? `a row or a column for each of the ${channels} channels` : "one row or one column";
  throw new Error(`This has ${rows.length} rows, the first of ${rows[0].length} numbers. Paste ${wanted}, with a point in decimals.`);
}
