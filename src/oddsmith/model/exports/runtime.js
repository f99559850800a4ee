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


function _without(row, name, blanks) {
    return blanks.includes(_folded(String(_value(row, name)))) ? { [name]: null } : row;
}


/** Reads text such as 15% or $1,200 as it was written in training. */
function _plain_number(row, name, layout) {
    const value = _value(row, name);
    let unit;
    let number = _parsed(value);
    if (typeof value === "string" && /\d/.test(value)) {
        let text = _folded(value).replace(/^\((.*)\)$/, "-$1");
        const minus = text.startsWith("-") ? "-" : "";
        if ((unit = layout.prefixes.find((prefix) => text.startsWith(minus + prefix)))) {
            text = minus + text.slice(minus.length + unit.length).trimStart();
        } else if ((unit = layout.suffixes.find((suffix) => text.endsWith(suffix)))) {
            text = text.slice(0, -unit.length).trimEnd();
        }
        const [, sign, digits] = /^([+-]*)(.*)$/s.exec(text);
        const mark = /\D|$/.exec(digits)[0];
        let role = new RegExp(GROUPED).test(digits) ? "thousands" : "decimal";
        if (/^[1-9]\d{0,2}[.,]\d{3}$/.test(digits)) role = mark === "," ? layout.comma : layout.point;
        const plain = (role === "thousands" ? digits.split(mark).join("") : digits).replace(",", ".");
        number = _parsed(sign + plain + (unit ? layout.exponent : ""));
        if (role === null || Number.isNaN(number)) {
            throw new _Unscored(`${name} is "${value.slice(0, 40)}", which is not a number as training wrote them`);
        }
    }
    if (!unit && number > 0 && number < layout.least_plain) {
        throw new _Unscored(`${name} is "${value}", which may be a fraction or a percent: give its % sign`);
    }
    return Number.isNaN(number) ? row : { [name]: number };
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


/** Rewrites text such as 5/3/24 9:30 in ISO 8601. A date that has two readings is left as it is. */
function _iso_date(row, name, { order, last_year: last }) {
    const parts = /^(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)([T ].*)?$/.exec(String(_value(row, name)).trim());
    if (!parts) return row;
    let [, day, mark, month, year, clock = ""] = parts;
    if (month > 12 || (day <= 12 && order === "month")) [day, month] = [month, day];
    else if (day <= 12 && Number(day) !== Number(month) && mark !== "." && order === null) return row;
    if (year.length === 2) {
        if (last === null) return row;
        year = last - ((last - year) % 100);
    }
    return { [name]: `${year}-${month.padStart(2, "0")}-${day.padStart(2, "0")}${clock.replace(/^ (?=.:)/, " 0")}` };
}


/** Days since 1970. Text without a time zone is in UTC. */
function _date(row, name, optional = false) {
    const value = _value(row, name);
    let milliseconds = value instanceof Date ? value.getTime() : NaN;
    const layout = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d)?)(\.\d+)? ?(?:Z|([+-]\d\d):?(\d\d)?)?)?$/;
    const parts = typeof value === "string" && layout.exec(value.trim());
    if (parts) {
        const [, day, clock = "00:00", fraction = 0, hours = "+00", minutes = "00"] = parts;
        const exists = !day.startsWith("0000") && new Date(day).getUTCDate() === Number(day.slice(8));
        if (exists && (!fraction || clock.length > 5)) milliseconds = Date.parse(`${day}T${clock}${hours}:${minutes}`) + 1000 * fraction;
    }
    if (Number.isNaN(milliseconds)) return _absent(name, value, optional, "which is not an ISO 8601 date");
    return milliseconds / 86400000;
}


/** The place of the row's level. Text goes as it is, in lower case, or by the number that it spells. */
function _level(row, name, [exact, folded, spelt, numbers]) {
    const value = _value(row, name);
    const text = String(value ?? "").trim();
    const isNumber = ["number", "bigint"].includes(typeof value) && Math.abs(Number(value)) < 2 ** 53;
    const place = isNumber
        ? numbers.get(Number(value))
        : (exact.get(text) ?? folded.get(_folded(text)) ?? spelt.get(_parsed(text)));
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


function _refuse(row, names, complaint) {
    const values = names.map((name) => (name in row ? `${name} is "${String(row[name]).slice(0, 40)}"` : name));
    throw new _Unscored(`${values.join(" and ")}, ${complaint}`);
}


function _finite(value) {
    if (!Number.isFinite(value)) throw new _Unscored("the formula has no finite answer for these values");
    return value;
}
