package example.backend;

import java.util.Objects;

/** A value and the unit it was entered in. They are only ever replaced together. */
record Measurement(Object value, String unit) {

    boolean hasPlainValue() {
        return switch (value) {
            case Boolean _ -> true;
            case String text -> !text.isBlank();
            case Number number -> Double.isFinite(number.doubleValue());
            case null, default -> false;
        };
    }

    boolean agreesWith(Measurement other) {
        boolean isSameValue = value instanceof Number own && other.value instanceof Number theirs
                ? own.doubleValue() == theirs.doubleValue()
                : value.toString().equalsIgnoreCase(other.value.toString());
        return isSameValue && Objects.equals(unit, other.unit);
    }
}
