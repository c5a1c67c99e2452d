// Runs before each script: gives it `console`, and gives the worker the ways in and out.
(() => {
  const MOST_LINES = 100, LONGEST_LINE = 1000;
  const { parse, stringify, rawJSON } = JSON;
  const log = [], givenFloats = new Set();
  let unlogged = 0;

  BigInt.prototype.toJSON = function () { return rawJSON(String(this)); };

  const collection = (value) =>
    value instanceof Map ? Object.fromEntries(value)
    : value instanceof Set || (ArrayBuffer.isView(value) && "length" in value) ? [...value]
    : value;

  const show = (value) => {
    if (typeof value !== "object" || value instanceof Error) return String(value);
    try { return stringify(value, (_, part) => collection(part)); } catch { return String(value); }
  };

  const writer = (level) => (...values) => {
    if (log.length === MOST_LINES) unlogged++;
    else log.push((level + values.map(show).join(" ")).slice(0, LONGEST_LINE).toWellFormed());
  };
  globalThis.console = {
    log: writer(""), info: writer(""), debug: writer(""),
    warn: writer("warning: "), error: writer("error: "),
  };

  // From 2^53 a number skips integers, and up to 1e21 it still prints like one.
  const inexact = (number) => Math.abs(number) > Number.MAX_SAFE_INTEGER;

  const keepDigits = (_, value, { source }) => {
    if (typeof value !== "number" || !inexact(value)) return value;
    if (/^-?\d+$/.test(source)) return BigInt(source);
    givenFloats.add(value);
    return value;
  };

  const load = (variables, mayBeHuge) => {
    Object.assign(globalThis, parse(variables, mayBeHuge ? keepDigits : undefined));
  };

  const finish = (script) => {
    const result = script();
    if (result === undefined) throw "the script returned nothing; return null if that is meant";
    return stringify(result, function (key, value) {
      if (typeof value === "object" && !(value instanceof Promise)) return collection(value);
      if (typeof value === "number" ? Math.abs(value) < 2 ** 53 : isPlain(value)) return value;
      const place = !key ? "the result"
        : Array.isArray(this) ? `item ${key} of an array in the result` : `'${key}' in the result`;
      if (value instanceof Promise) throw `${place} is a Promise, but a script cannot wait`;
      if (typeof value !== "number") throw `${place} is a ${typeof value}, which is not data`;
      if (!Number.isFinite(value)) throw `${place} is ${value}; is a field missing, or not a number?`;
      if (Math.abs(value) >= 1e21 || givenFloats.has(value)) return rawJSON(value.toExponential());
      throw `${place} is past 2^53, where a number loses digits; use a BigInt, like 10n ** 18n`;
    });
  };

  const isPlain = (value) =>
    typeof value === "string" || typeof value === "boolean" || value === undefined;

  const readLog = () => stringify(unlogged ? [...log, `and ${unlogged} more lines`] : log);

  return (which) => [load, finish, readLog][which];
})()
