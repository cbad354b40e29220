package example.backend;

import static java.time.temporal.ChronoUnit.YEARS;

import acsrisk.client.model.FeatureCard;
import acsrisk.client.model.ModelCard;
import ca.uhn.fhir.model.api.TemporalPrecisionEnum;
import example.backend.FhirBundle.Entry;
import example.backend.Observed.Reading;
import java.time.Duration;
import java.time.Instant;
import java.time.LocalDate;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.EnumSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.hl7.fhir.r4.model.CodeableConcept;
import org.hl7.fhir.r4.model.Coding;
import org.hl7.fhir.r4.model.Enumerations.AdministrativeGender;
import org.hl7.fhir.r4.model.Observation;
import org.hl7.fhir.r4.model.Observation.ObservationStatus;
import org.hl7.fhir.r4.model.Patient;
import org.hl7.fhir.r4.model.Quantity;
import org.hl7.fhir.r4.model.StringType;
import org.hl7.fhir.r4.model.Type;

/** Chooses from a Bundle the values of a card's features, as of an admission. */
class FhirMapper {

    /** Between these, a value is the admission's own. The models describe a patient on arrival. */
    private static final Duration BEFORE_ADMISSION = Duration.ofHours(6);
    private static final Duration AFTER_ADMISSION = Duration.ofHours(24);

    private static final Set<ObservationStatus> RESULTS = EnumSet.of(ObservationStatus.PRELIMINARY,
            ObservationStatus.FINAL, ObservationStatus.AMENDED, ObservationStatus.CORRECTED);

    private record Candidate(Entry entry, String path, Type value, Instant time) {}

    private final ModelCard card;
    private final Instant admittedAt;
    private final Map<FeatureCard, List<Candidate>> candidates = new LinkedHashMap<>();
    private final Observed observed = new Observed(new ArrayList<>(), new ArrayList<>(), new ArrayList<>());

    private FhirMapper(ModelCard card, Instant admittedAt) {
        this.card = card;
        this.admittedAt = admittedAt;
    }

    static Observed map(FhirBundle bundle, ModelCard card, Instant admittedAt) {
        if (!bundle.errors().isEmpty()) {
            return new Observed(List.of(), List.of(), bundle.errors());
        }
        var mapper = new FhirMapper(card, admittedAt);
        bundle.entries().forEach(mapper::read);
        mapper.candidates.forEach(mapper::choose);
        return mapper.observed;
    }

    private void read(Entry entry) {
        if (entry.resource() instanceof Patient patient) {
            readPatient(entry, patient);
        } else if (!(entry.resource() instanceof Observation observation)) {
            leaveOut(entry.path(), "not an Observation");
        } else if (!RESULTS.contains(observation.getStatus())) {
            leaveOut(entry.path(), "its status is not that of a result");
        } else if (observation.hasFocus()) {
            leaveOut(entry.path(), "about its focus, not the patient");
        } else {
            readObservation(entry, observation);
        }
    }

    private void readPatient(Entry entry, Patient patient) {
        var born = patient.getBirthDateElement();
        if (born.getValue() != null && born.getPrecision() == TemporalPrecisionEnum.DAY) {
            long years = LocalDate.parse(born.asStringValue()).until(Times.localDate(admittedAt), YEARS);
            var age = new Quantity(years).setSystem(FhirValues.UCUM).setCode("a");
            offerAsPatients("age", "30525-0", new Candidate(entry, entry.path() + ".birthDate", age, admittedAt));
        } else if (born.getValue() != null) {
            leaveOut(entry.path() + ".birthDate", "not a whole date");
        }
        if (patient.getGender() == AdministrativeGender.FEMALE || patient.getGender() == AdministrativeGender.MALE) {
            var sex = new StringType(patient.getGender().toCode());
            offerAsPatients("sex", "46098-0", new Candidate(entry, entry.path() + ".gender", sex, admittedAt));
        }
    }

    private void offerAsPatients(String name, String loinc, Candidate candidate) {
        var coded = featuresWith(new CodeableConcept(new Coding("http://loinc.org", loinc, null)));
        Cards.inputs(card).stream()
                .filter(feature -> feature.getName().equalsIgnoreCase(name) || coded.contains(feature))
                .forEach(feature -> offer(feature, candidate));
    }

    /** A panel, such as a blood pressure, has its values in components. */
    private void readObservation(Entry entry, Observation observation) {
        if (observation.hasValue() || !observation.hasComponent()) {
            readValue(entry, entry.path(), observation.getCode(), observation.getValue());
        }
        for (int index = 0; index < observation.getComponent().size(); index++) {
            var component = observation.getComponent().get(index);
            readValue(entry, entry.path() + ".component[" + index + "]", component.getCode(), component.getValue());
        }
    }

    private void readValue(Entry entry, String path, CodeableConcept code, Type value) {
        var observation = (Observation) entry.resource();
        var features = featuresWith(code);
        var time = FhirValues.time(observation.getEffective(), admittedAt).orElse(null);
        if (features.isEmpty()) {
            leaveOut(path, "no feature has its code");
        } else if (value == null) {
            leaveOut(path, "no value");
        } else if (features.size() > 1) {
            refuse(path, "AMBIGUOUS_CODE", "Its codes are those of more than one feature.");
        } else if (observation.hasModifierExtension()
                || observation.getComponent().stream().anyMatch(component -> component.hasModifierExtension())) {
            refuse(path, "UNKNOWN_MODIFIER", "A modifierExtension may change what the value means.");
        } else if (time == null || Times.isInTheFuture(time)) {
            refuse(path, "INVALID_TIME", "Give a past effective date, or a past time with its offset.");
        } else if (time.isAfter(admittedAt.plus(AFTER_ADMISSION))) {
            leaveOut(path, "measured too long after the admission");
        } else {
            offer(features.getFirst(), new Candidate(entry, path, value, time));
        }
    }

    private List<FeatureCard> featuresWith(CodeableConcept concept) {
        return Cards.inputs(card).stream()
                .filter(feature -> Stream.ofNullable(feature.getCodes()).flatMap(List::stream)
                        .anyMatch(code -> concept.hasCoding(code.getSystem(), code.getCode())))
                .toList();
    }

    private void offer(FeatureCard feature, Candidate candidate) {
        candidates.computeIfAbsent(feature, any -> new ArrayList<>()).add(candidate);
    }

    /** The first value from the admission on, or else the last one before it; and all that a derived feature needs. */
    private void choose(FeatureCard feature, List<Candidate> offered) {
        Comparator<Instant> bestFirst = Comparator.comparing((Instant time) -> time.isBefore(admittedAt))
                .thenComparing(time -> Duration.between(time, admittedAt).abs());
        var byTime = new TreeMap<Instant, List<Candidate>>(bestFirst);
        offered.forEach(candidate -> byTime.computeIfAbsent(candidate.time(), any -> new ArrayList<>()).add(candidate));

        int daysCarried = Objects.requireNonNullElse(feature.getCarryForwardDays(), 0);
        int daysSummarised = Cards.daysSummarised(card, feature);
        byTime.forEach((time, simultaneous) -> {
            boolean isEarlier = time.isBefore(admittedAt.minus(BEFORE_ADMISSION));
            double daysBefore = isEarlier ? Times.daysBetween(time, admittedAt) : 0;
            boolean isBest = time.equals(byTime.firstKey());
            if ((isBest && daysBefore <= daysCarried) || (isEarlier && daysBefore <= daysSummarised)) {
                use(feature, simultaneous, daysBefore);
            } else {
                String reason = isBest ? "too old" : "another value is nearer to the admission";
                simultaneous.forEach(candidate -> leaveOut(candidate.path(), reason));
            }
        });
    }

    /** One that cannot be read is refused: the next best is no stand-in for it. */
    private void use(FeatureCard feature, List<Candidate> simultaneous, double daysBefore) {
        Candidate first = simultaneous.getFirst();
        var measurement = FhirValues.measurement(first.value(), feature).orElse(null);
        if (measurement == null) {
            refuse(first.path(), "UNREADABLE_VALUE", feature.getName()
                    + " needs a Quantity with a UCUM code if it is a number, or else a boolean or a category's words.");
            return;
        }
        for (Candidate other : simultaneous) {
            if (FhirValues.measurement(other.value(), feature).filter(measurement::agreesWith).isEmpty()) {
                refuse(other.path(), "CONFLICTING_VALUES",
                        first.path() + " gives " + feature.getName() + " another value or unit at the same time.");
            }
        }
        boolean isPreliminary = first.entry().resource() instanceof Observation observation
                && observation.getStatus() == ObservationStatus.PRELIMINARY;
        observed.readings().add(
                new Reading(feature.getName(), measurement, daysBefore, first.entry().reference(), isPreliminary));
    }

    private void leaveOut(String path, String reason) {
        observed.unused().add(Unused.inBundle(path, reason));
    }

    private void refuse(String path, String code, String message) {
        observed.errors().add(Refusal.error(path, code, message));
    }
}
