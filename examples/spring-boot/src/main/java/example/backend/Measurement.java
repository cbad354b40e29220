package example.backend;

/** A value and the unit it was entered in. They are only ever replaced together. */
record Measurement(Object value, String unit) {

    boolean hasPlainValue() {
        return value instanceof Boolean
                || value instanceof String text && !text.isBlank()
                || value instanceof Number number && Double.isFinite(number.doubleValue());
    }
}
