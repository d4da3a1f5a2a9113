// Pasted numbers as a query: a row, a column, a block with a row or a column for each channel, or JSON.

function numberOf(word) {
  if (/^(nan|null|na|\?|)$/i.test(word)) return null;
  if (!isFinite(word)) throw new Error(`“${word.slice(0, 40)}” is not a number. Paste only the values.`);
  return +word;
}

const rowOf = (line) => line.replace(/[,;]$/, "").split(/ *[,;\t] *| +/).map(numberOf);

/** Commas are decimal marks where something else parts the numbers. Those that may group thousands are refused. */
function rowsOf(lines, channels) {
  const text = lines.join("\n");
  const [parted, spaced, points] = [/[;\t]/.test(text), /\d +[-+\d]/.test(text), text.includes(".")];
  const column = channels === 1 && lines.length > 1 && !points && lines.every((line) => line.split(",").length <= 2);
  if (!/\d,\d/.test(text) || !(parted || spaced || column)) return lines.map(rowOf);
  const likeThousands = (word) => !word.includes(",") || /^[-+]?[1-9]\d{0,2}(,\d{3})+$/.test(word);
  if (points || (parted && spaced) || (!text.includes(";") && text.split(/\s+/).every(likeThousands))) {
    throw new Error("The commas here may be decimal marks, or may not. Write decimals with a point, and do not group thousands.");
  }
  return lines.map((line) => rowOf(line.replaceAll(",", ".")));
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
      return rowsOf([lines.join(" ").replace(/^\[ *| *\]$/g, "")], channels)[0];
    }
    if (values.flat().includes(Infinity) || values.flat().includes(-Infinity)) throw new Error("A number is too large.");
    return values;
  }
  const rows = rowsOf(lines, channels);
  if (rows.length === channels) return channels > 1 ? rows : rows[0];
  if (rows.every((row) => row.length === channels)) {
    return channels > 1 ? rows[0].map((_, channel) => rows.map((row) => row[channel])) : rows.flat();
  }
  const wanted = channels > 1 ? `a row or a column for each of the ${channels} channels` : "one row or one column";
  throw new Error(`This has ${rows.length} rows, the first of ${rows[0].length} numbers. Paste ${wanted}.`);
}
