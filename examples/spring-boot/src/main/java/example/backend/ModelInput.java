package example.backend;

import acsrisk.client.model.FeatureCard;
import acsrisk.client.model.FieldMessage;
import acsrisk.client.model.ModelCard;
import acsrisk.client.model.PredictionRequest;
import acsrisk.client.model.Visit;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.springframework.http.HttpStatus;

/** What of a patient's record one model is sent, and what it is not. */
class ModelInput {

    record Unused(String admission, Section section, String name) {}

    private static final double MILLIS_PER_DAY = Duration.ofDays(1).toMillis();

    private final Map<String, FeatureCard> features = new HashMap<>();
    private final List<Unused> unused = new ArrayList<>();
    private final List<FieldMessage> errors = new ArrayList<>();
    private final PredictionRequest request;

    ModelInput(ModelCard card, Admission current, List<Admission> earlierLatestFirst, int maxVisits) {
        card.getFeatures().forEach(feature -> features.put(feature.getName(), feature));

        Visit present = visit(current, "");
        List<Visit> history = new ArrayList<>();
        for (Admission earlier : earlierLatestFirst) {
            if (history.size() < maxVisits) {
                double days = Duration.between(earlier.admittedAt(), current.admittedAt()).toMillis() / MILLIS_PER_DAY;
                history.add(visit(earlier, "history[" + history.size() + "].").daysBefore(days));
            } else {
                leaveOut(earlier);
            }
        }
        if (!errors.isEmpty()) {
            throw new Refusal(HttpStatus.UNPROCESSABLE_CONTENT, errors);
        }
        request = new PredictionRequest().features(present.getFeatures()).units(present.getUnits()).history(history);
    }

    PredictionRequest request() {
        return request;
    }

    List<Unused> unused() {
        return unused;
    }

    private Visit visit(Admission admission, String path) {
        var visit = new Visit().features(new TreeMap<>()).units(new TreeMap<>());
        admission.sections().forEach((section, measurements) -> measurements.forEach((name, measurement) -> {
            FeatureCard feature = features.get(name);
            if (feature == null || !section.isModelInput()) {
                unused.add(new Unused(admission.id(), section, name));
                return;
            }
            visit.putFeaturesItem(name, measurement.value());
            if (measurement.unit() != null) {
                visit.putUnitsItem(name, measurement.unit());
            } else if (feature.getUnit() != null) {
                // The service would assume the card's unit or, in history, the current admission's.
                errors.add(Refusal.error(path + "units." + name, "UNIT_REQUIRED",
                        "Enter this value of admission %s again with its unit. The model's is %s."
                                .formatted(admission.id(), feature.getUnit())));
            }
        }));
        return visit;
    }

    private void leaveOut(Admission admission) {
        admission.sections().forEach((section, measurements) ->
                measurements.keySet().forEach(name -> unused.add(new Unused(admission.id(), section, name))));
    }
}
