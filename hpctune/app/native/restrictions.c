#include "restrictions.h"

#include <math.h>

/* clang-format off */
enum operation {
    COLUMN, FEATURE, REQUIRE, CHOOSE,
    ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, POWER, BIT_AND, BIT_OR, LEFT, RIGHT,
    LESS, AT_MOST_AS, GREATER, AT_LEAST_AS, EQUAL, UNEQUAL, AND, OR, MINIMUM, MAXIMUM,
    NEGATE, KEEP, NOT, ABSOLUTE, CEILING, EXPONENTIAL, FLOOR, TRUNCATE, LN, LOG10, LOG2,
    ROUND, ROOT, OPERATIONS
};
/* clang-format on */
enum { DEEPEST = 256 };

static bool is_true(double x) { return x != 0 && !isnan(x); }

static long long bits(double x) { return fabs(x) < 9e18 ? (long long)x : 0; }

/* With the divisor's sign, as in Python. */
static double modulo(double a, double b) {
    double rest = fmod(a, b);
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static double floor_divide(double a, double b) { return b ? rint((a - modulo(a, b)) / b) : a / b; }

/* clang-format off */
static double of_two(enum operation operation, double a, double b) {
    switch (operation) {
        case ADD: return a + b;
        case SUBTRACT: return a - b;
        case MULTIPLY: return a * b;
        case DIVIDE: return a / b;
        case FLOOR_DIVIDE: return floor_divide(a, b);
        case MODULO: return modulo(a, b);
        case POWER: return pow(a, b);
        case BIT_AND: return (double)(bits(a) & bits(b));
        case BIT_OR: return (double)(bits(a) | bits(b));
        case LEFT: return a * exp2(b);
        case RIGHT: return floor_divide(a, exp2(b));
        case LESS: return a < b;
        case AT_MOST_AS: return a <= b;
        case GREATER: return a > b;
        case AT_LEAST_AS: return a >= b;
        case EQUAL: return a == b;
        case UNEQUAL: return a != b;
        case AND: return is_true(a) && is_true(b);
        case OR: return is_true(a) || is_true(b);
        case MINIMUM: return a < b || isnan(a) ? a : b;
        default: return a > b || isnan(a) ? a : b;
    }
}

static double of_one(enum operation operation, double x) {
    switch (operation) {
        case NEGATE: return -x;
        case NOT: return !is_true(x);
        case ABSOLUTE: return fabs(x);
        case CEILING: return ceil(x);
        case EXPONENTIAL: return exp(x);
        case FLOOR: return floor(x);
        case TRUNCATE: return trunc(x);
        case LN: return log(x);
        case LOG10: return log10(x);
        case LOG2: return log2(x);
        case ROUND: return rint(x);
        case ROOT: return sqrt(x);
        default: return x;
    }
}
/* clang-format on */

static int operands_of(int operation) {
    if (operation <= FEATURE) return 0;
    return operation == CHOOSE ? 3 : operation == REQUIRE || operation >= NEGATE ? 1 : 2;
}

bool restrictions_are_sound(const struct knowledge *k) {
    int depth = 0;
    for (int at = 0; at + 1 < k->code_count; at += 2) {
        double operation = k->code[at], operand = k->code[at + 1];
        if (!(operation >= 0 && operation < OPERATIONS)) return false;
        int limit = (int)operation == COLUMN    ? k->column_count
                    : (int)operation == FEATURE ? k->field_count
                                                : 1;
        if (!(operand >= 0 && operand < limit) || (depth -= operands_of((int)operation)) < 0)
            return false;
        if ((depth += (int)operation != REQUIRE) > DEEPEST) return false;
    }
    return k->code_count % 2 == 0;
}

bool restrictions_allow(const struct knowledge *k, const struct value *input, int row) {
    double stack[DEEPEST], *top = stack;
    for (int at = 0; at < k->code_count; at += 2) {
        int operation = (int)k->code[at], operand = (int)k->code[at + 1];
        top -= operands_of(operation);
        if (operation == REQUIRE) {
            if (!is_true(*top)) return false;
            continue;
        }
        *top = operation == COLUMN    ? k->columns[operand][row]
               : operation == FEATURE ? input[operand].number
               : operation == CHOOSE  ? top[is_true(*top) ? 1 : 2]
               : operation < NEGATE   ? of_two(operation, top[0], top[1])
                                      : of_one(operation, *top);
        top++;
    }
    return true;
}
