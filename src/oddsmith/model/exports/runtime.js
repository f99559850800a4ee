// Helpers for exported JavaScript. Each export copies the ones that it calls.


/** A row that can't be scored, and why. */
class _Unscored extends Error {}


function _value(row, name) {
    if (!Object.prototype.hasOwnProperty.call(row, name)) throw new _Unscored(`the row has no ${name}`);
    return row[name];
}


function _folded(text) {
    return text.trim().toLowerCase().replace(/[\xa0\u202f]/g, " ").normalize();
}


/** NaN for a value that is missing and may be. Anything else that can't be read spoils the row. */
function _absent(name, value, optional, complaint) {
    const text = _folded(String(value ?? ""));
    if (!BLANKS.includes(text)) throw new _Unscored(`${name} is "${String(value).slice(0, 40)}", ${complaint}`);
    if (!optional) throw new _Unscored(`${name} is missing`);
    return NaN;
}


function _parsed(value) {
    if (["number", "bigint", "boolean"].includes(typeof value)) return Number(value);
    const text = typeof value === "string" ? value.trim().toLowerCase() : "";
    return /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/.test(text) ? Number(text) : NaN;
}


function _number(row, name, optional = false) {
    const value = _value(row, name);
    const number = _parsed(value);
    return Number.isNaN(number) ? _absent(name, value, optional, "which is not a number") : number;
}


/** A number that may also be written as true or false. */
function _flag(row, name, optional = false) {
    const place = ["false", "true"].indexOf(String(_value(row, name)).trim().toLowerCase());
    return place >= 0 ? place : _number(row, name, optional);
}


/** Days since 1970. Text without a time zone is in UTC. */
function _date(row, name, optional = false) {
    const value = _value(row, name);
    let milliseconds = value instanceof Date ? value.getTime() : NaN;
    const layout = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)? ?(?:Z|([+-]\d\d):?(\d\d)?)?)?$/;
    const parts = typeof value === "string" && layout.exec(value.trim());
    if (parts) {
        const [, day, clock = "00:00", fraction = 0, hours = "+00", minutes = "00"] = parts;
        const exists = new Date(day).getUTCDate() === Number(day.slice(8));
        if (exists) milliseconds = Date.parse(`${day}T${clock}${hours}:${minutes}`) + 1000 * fraction;
    }
    if (Number.isNaN(milliseconds)) return _absent(name, value, optional, "which is not an ISO 8601 date");
    return milliseconds / 86400000;
}


/** The place of the row's level: by its text, by that in lower case, or by the number that it spells. */
function _level(row, name, [exact, folded, numbers]) {
    const value = _value(row, name);
    const text = String(value ?? "").trim();
    const place = exact.get(text) ?? folded.get(_folded(text)) ?? numbers.get(_parsed(text));
    return place ?? _absent(name, value, false, "a level not seen in training");
}


function _group(row, name, prefix, width) {
    const flat = (value) => (value?.[Symbol.iterator] && typeof value === "object" ? [...value].flatMap(flat) : [value]);
    if (row[name] == null) return Array.from({ length: width }, (_, place) => _number(row, prefix + (place + 1)));
    const values = flat(row[name]);
    if (values.length !== width) throw new _Unscored(`${name} has ${values.length} numbers, not ${width}`);
    return values.map((value, place) => {
        const number = _parsed(value);
        return Number.isNaN(number) ? _absent(prefix + (place + 1), value, false, "which is not a number") : number;
    });
}


function _dot(values, slopes, centres = []) {
    return values.reduce((total, value, place) => total + slopes[place] * (value - (centres[place] ?? 0)), 0);
}


function _pick(table, place) {
    return table[place] ?? NaN;
}


function _search(knots, value) {
    return knots.filter((knot) => knot <= value).length;
}


function _require(holds, row, names, complaint) {
    if (holds) return 0;
    const values = names.map((name) => (name in row ? `${name} is "${String(row[name]).slice(0, 40)}"` : name));
    throw new _Unscored(`${values.join(" and ")}, ${complaint}`);
}


function _finite(value) {
    if (!Number.isFinite(value)) throw new _Unscored("the formula has no finite answer for these values");
    return value;
}
