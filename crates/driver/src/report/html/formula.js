"use strict";
// The report's formulas: Python expressions with `+ - * // % min max`, computed in exact integers as Python would.

const FORMULA_TOKEN = /\d+|[\p{L}_][\p{L}\p{M}\p{N}_]*|\/\/|\S/gu;

const isSymbol = (token) => /^[\p{L}_]/u.test(token);

/** The names of the sizes in a formula. */
function symbolsOf(formula) {
  const tokens = formula.match(FORMULA_TOKEN) ?? [];
  return tokens.filter((token, index) => isSymbol(token) && tokens[index + 1] !== "(");
}

/** Why a formula has no value. */
class NoValue extends Error {}

function floorDivide(dividend, divisor) {
  if (divisor === 0n) throw new NoValue("it divides by zero at these sizes");
  const isRoundedUp = dividend % divisor !== 0n && dividend < 0n !== divisor < 0n;
  return dividend / divisor - (isRoundedUp ? 1n : 0n);
}

const SUM_OPERATORS = new Map([
  ["+", (a, b) => a + b],
  ["-", (a, b) => a - b],
]);
const PRODUCT_OPERATORS = new Map([
  ["*", (a, b) => a * b],
  ["//", floorDivide],
  ["%", (a, b) => a - b * floorDivide(a, b)],
]);
const FUNCTIONS = new Map([
  ["min", (a, b) => (a < b ? a : b)],
  ["max", (a, b) => (a > b ? a : b)],
]);

/** The value of a formula, given a map from names to sizes, or `{unknown: CAUSE}`. */
function evaluate(formula, sizes) {
  const tokens = formula.match(FORMULA_TOKEN) ?? [];
  let position = 0;

  function skip(token) {
    if (tokens[position] !== token) return false;
    position += 1;
    return true;
  }

  function expect(token) {
    if (!skip(token)) throw new NoValue("its formula cannot be read");
  }

  function chain(operators, operand) {
    let value = operand();
    while (operators.has(tokens[position])) value = operators.get(tokens[position++])(value, operand());
    return value;
  }

  const expression = () => chain(SUM_OPERATORS, () => chain(PRODUCT_OPERATORS, factor));

  function factor() {
    if (skip("-")) return -factor();
    const token = tokens[position] ?? "";
    if (/^\d/.test(token)) return BigInt(tokens[position++]);
    if (isSymbol(token) && tokens[position + 1] !== "(") {
      if (!sizes.has(token)) throw new NoValue(`it depends on ${token}`);
      return BigInt(sizes.get(tokens[position++]));
    }
    const choose = FUNCTIONS.get(token);
    if (choose) position += 1;
    expect("(");
    let value = expression();
    while (choose && skip(",")) value = choose(value, expression());
    expect(")");
    return value;
  }

  try {
    const value = expression();
    expect(undefined);
    return Number(value);
  } catch (error) {
    if (error instanceof NoValue) return { unknown: error.message };
    throw error;
  }
}
