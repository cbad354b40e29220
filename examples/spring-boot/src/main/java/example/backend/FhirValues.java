package example.backend;

import acsrisk.client.model.FeatureCard;
import ca.uhn.fhir.model.api.TemporalPrecisionEnum;
import java.time.Instant;
import java.util.Optional;
import org.hl7.fhir.r4.model.BaseDateTimeType;
import org.hl7.fhir.r4.model.BooleanType;
import org.hl7.fhir.r4.model.CodeableConcept;
import org.hl7.fhir.r4.model.IntegerType;
import org.hl7.fhir.r4.model.Period;
import org.hl7.fhir.r4.model.Quantity;
import org.hl7.fhir.r4.model.StringType;
import org.hl7.fhir.r4.model.Type;

/** FHIR's data types as values and times. Each method gives nothing where it would have to guess. */
final class FhirValues {

    static final String UCUM = "http://unitsofmeasure.org";

    private FhirValues() {}

    /** The service converts the unit, and refuses a unit, category or limit that the card does not have. */
    static Optional<Measurement> measurement(Type value, FeatureCard feature) {
        if (feature.getType().equals("CATEGORICAL")) {
            return category(value).map(category -> new Measurement(category, null));
        }
        if (value instanceof IntegerType count && feature.getUnit() == null) {
            return Optional.ofNullable(count.getValue()).map(number -> new Measurement(number, null));
        }
        if (!(value instanceof Quantity quantity) || quantity.getValue() == null) {
            return Optional.empty();
        }
        double number = quantity.getValue().doubleValue();
        Object amount = quantity.hasComparator() ? quantity.getComparatorElement().asStringValue() + number : number;
        if (!quantity.hasCode() || !UCUM.equals(quantity.getSystem())) {
            boolean needsNoUnit = feature.getUnit() == null && !quantity.hasCode() && !quantity.hasUnit();
            return needsNoUnit ? Optional.of(new Measurement(amount, null)) : Optional.empty();
        }
        return Optional.of(new Measurement(amount, unit(quantity.getCode(), feature)));
    }

    /** A concept's words, never its code: another system's 1 or 2 need not mean what the model's does. */
    private static Optional<Object> category(Type value) {
        return Optional.ofNullable(switch (value) {
            case CodeableConcept concept when concept.hasText() -> concept.getText();
            case CodeableConcept concept -> concept.getCodingFirstRep().getDisplay();
            case BooleanType answer -> answer.getValue();
            case StringType text -> text.getValue();
            case null, default -> null;
        });
    }

    /** In UCUM a part in braces is only a remark: {beats}/min is /min, and {score} is no unit. */
    private static String unit(String code, FeatureCard feature) {
        String plain = code.replaceAll("\\{[^}]*}", "");
        if (feature.getUnit() == null) {
            return plain.isEmpty() || plain.equals("1") ? null : code;
        }
        return plain.equals(feature.getUnit()) ? plain : code;
    }

    /** A period or a date counts from its start, so that a value is never taken for newer than it is. */
    static Optional<Instant> time(Type effective, Instant admittedAt) {
        Type start = effective instanceof Period period ? period.getStartElement() : effective;
        if (!(start instanceof BaseDateTimeType time) || time.getValue() == null) {
            return Optional.empty();
        }
        if (time.getPrecision().compareTo(TemporalPrecisionEnum.DAY) > 0) {
            return time.getTimeZone() == null ? Optional.empty() : Optional.of(time.getValue().toInstant());
        }
        boolean isAdmissionDay = time.getValueAsString().equals(Times.localDate(admittedAt).toString());
        return Optional.of(isAdmissionDay ? admittedAt : time.getValue().toInstant());
    }
}
