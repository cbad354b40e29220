package example.backend;

import acsrisk.client.api.ModelsApi;
import acsrisk.client.api.RiskApi;
import acsrisk.client.model.AttributionsRequest;
import acsrisk.client.model.ScenariosRequest;
import java.time.Instant;
import java.util.UUID;
import java.util.stream.Stream;
import org.springframework.http.HttpStatus;
import org.springframework.stereotype.Service;
import org.springframework.web.server.ResponseStatusException;

@Service
class Assessor {

    private final ModelsApi models;
    private final RiskApi risks;
    private final int maxVisits;

    Assessor(ModelsApi models, RiskApi risks, RiskProperties properties) {
        this.models = models;
        this.risks = risks;
        this.maxVisits = properties.maxVisits();
    }

    Assessment assess(Patient patient, String admissionId, String modelName, String outcome) {
        var admission = patient.admission(admissionId);
        var card = models.getModel(modelName, null);
        var input = new ModelInput(card, admission, patient.admissionsBefore(admission), maxVisits);
        var sent = input.request();

        // The default version can change between calls, so each is pinned to the card's.
        var model = card.getModel();
        var prediction = risks.predict(modelName, sent, model.getVersion());
        var factors = risks.attribute(modelName,
                new AttributionsRequest()
                        .features(sent.getFeatures()).units(sent.getUnits()).history(sent.getHistory())
                        .outcome(outcome),
                model.getVersion());
        var scenarios = risks.compareScenarios(modelName,
                new ScenariosRequest().features(sent.getFeatures()).units(sent.getUnits()).history(sent.getHistory()),
                model.getVersion());

        // Two replicas could hold different bundles under one number. Their digests would differ.
        if (!Stream.of(prediction.getModel(), factors.getModel(), scenarios.getModel()).allMatch(model::equals)) {
            throw new ResponseStatusException(HttpStatus.BAD_GATEWAY, "The answers came from different models.");
        }
        return new Assessment(UUID.randomUUID(), Instant.now(), model, sent, input.unused(),
                prediction.getOutcomes(), prediction.getImputed(), prediction.getWarnings(),
                factors, scenarios.getScenarios(), scenarios.getNotApplicable());
    }
}
