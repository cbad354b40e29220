package example.backend;

import static example.backend.RiskService.KEY;
import static example.backend.RiskService.MODEL;
import static example.backend.RiskService.URL;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.catchThrowableOfType;
import static org.assertj.core.api.Assertions.within;
import static org.assertj.core.api.InstanceOfAssertFactories.LIST;
import static org.assertj.core.api.InstanceOfAssertFactories.MAP;

import acsrisk.client.ApiClient;
import acsrisk.client.api.HealthApi;
import acsrisk.client.api.ModelsApi;
import acsrisk.client.api.RiskApi;
import acsrisk.client.model.Attribution;
import acsrisk.client.model.AttributionsRequest;
import acsrisk.client.model.AxisRequest;
import acsrisk.client.model.BatchPatient;
import acsrisk.client.model.BatchRequest;
import acsrisk.client.model.DependenceRequest;
import acsrisk.client.model.FieldMessage;
import acsrisk.client.model.ModelCard;
import acsrisk.client.model.ModelSummary;
import acsrisk.client.model.Prediction;
import acsrisk.client.model.PredictionRequest;
import acsrisk.client.model.ScenarioRequest;
import acsrisk.client.model.ScenariosRequest;
import acsrisk.client.model.UncertaintyRequest;
import java.util.List;
import java.util.Map;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.springframework.http.ProblemDetail;
import org.springframework.web.client.RestClientResponseException;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

class GeneratedClientIT {

    private static final ApiClient client = RiskService.client(URL, KEY);
    private static final ModelsApi models = new ModelsApi(client);
    private static final RiskApi risks = new RiskApi(client);

    private final ModelCard card = models.getModel(MODEL, null);
    private final Map<String, Object> example = card.getExample();
    private final Prediction prediction = risks.predict(MODEL, new PredictionRequest().features(example), null);
    private final double risk = prediction.getOutcomes().get(0).getRisk();

    @Test
    void probesNeedNoKey() {
        var health = new HealthApi(RiskService.client(URL, ""));
        assertThat(health.live().getStatus()).isEqualTo("UP");
        assertThat(health.ready().getStatus()).isEqualTo("UP");
    }

    @Test
    void everyListedModelHasACardAndPredictsItsExample() {
        var listed = models.listModels().getModels();
        assertThat(listed).extracting(ModelSummary::getName).contains(MODEL, "acs-mace", "chd-horizon");
        assertThat(listed).allSatisfy(summary -> {
            var pinned = models.getModel(summary.getName(), summary.getVersion());
            var answer = risks.predict(summary.getName(), new PredictionRequest().features(pinned.getExample()), null);
            assertThat(answer.getModel()).isEqualTo(pinned.getModel());
            assertThat(answer.getOutcomes()).hasSameSizeAs(pinned.getOutcomes())
                    .allSatisfy(outcome -> assertThat(outcome.getRisk()).isStrictlyBetween(0.0, 1.0));
        });
    }

    @Test
    void aBatchRefusesOnlyItsBadPatient() {
        var results = risks.predictBatch(MODEL, new BatchRequest()
                .addPatientsItem(new BatchPatient().id("p-1").features(example))
                .addPatientsItem(new BatchPatient().id("p-2").putFeaturesItem("age", 400)), null).getResults();
        assertThat(results.get(0).getOutcomes().get(0).getRisk()).isCloseTo(risk, within(1e-5));
        assertThat(results.get(1).getId()).isEqualTo("p-2");
        assertThat(results.get(1).getOutcomes()).isEmpty();
        assertThat(results.get(1).getErrors()).extracting(FieldMessage::getField).contains("features.age");
    }

    @Test
    void aScenarioAppliesItsPublishedEffect() {
        var request = new ScenariosRequest().features(example).putFeaturesItem("thrombolytic", "streptokinase")
                .addScenariosItem(new ScenarioRequest().addInterventionsItem("primaryPci"))
                .addScenariosItem(new ScenarioRequest().addInterventionsItem("tpa"));
        var scenarios = risks.compareScenarios(MODEL, request, null).getScenarios();
        var scenario = scenarios.get(0);
        double comparator = scenarios.get(1).getOutcomes().get(0).getRisk();
        double odds = 0.63 * comparator / (1 - comparator);
        assertThat(scenario.getEvidence()).isEqualTo("TRIAL_EFFECT");
        assertThat(scenario.getOutcomes().get(0).getRisk()).isCloseTo(odds / (1 + odds), within(1e-5));
    }

    @Test
    void attributionsAddUpToTheRisk() {
        var answer = risks.attribute(MODEL, new AttributionsRequest().features(example), null);
        double sum = answer.getAttributions().stream().mapToDouble(Attribution::getContribution).sum();
        assertThat(answer.getAttributions()).isNotEmpty();
        assertThat(answer.getBaseRisk() + sum).isCloseTo(risk, within(1e-4));
    }

    @Test
    void aPartlyFilledFormGetsARangeAndWhatToMeasureNext() {
        var atTheDoor = Map.<String, Object>of("age", 71, "killipClass", "II", "systolicBp", 105, "heartRate", 96);
        var answer = risks.assessUncertainty(MODEL, new UncertaintyRequest().features(atTheDoor), null);
        var death = answer.getOutcomes().get(0);
        assertThat(death.getRisk()).isStrictlyBetween(death.getLow(), death.getHigh());
        assertThat(answer.getMeasureNext()).hasSameSizeAs(answer.getImputed());
    }

    @Test
    void dependenceTakesNumbersAndCategories() {
        var answer = risks.traceDependence(MODEL, new DependenceRequest().features(example)
                .addAxesItem(new AxisRequest().feature("killipClass").values(List.of("I", "III")))
                .addAxesItem(new AxisRequest().feature("age").values(List.of(50, 65.5, 80))), null);
        assertThat(answer.getAxes().get(0).getCategories()).containsExactly("I", "III");
        assertThat(answer.getAxes().get(1).getNumericValues()).containsExactly(50.0, 65.5, 80.0);
        assertThat(answer.getCurves().get(0).getRisks()).hasSize(6).doesNotHaveDuplicates();
    }

    @Test
    void aRefusalIsAProblemDetailWithFieldErrors() {
        var request = new PredictionRequest().features(example).putFeaturesItem("age", 400);
        var problem = assertProblem(() -> risks.predict(MODEL, request, null), 422, "INVALID_REQUEST");
        assertThat(problem.getProperties().get("errors")).asInstanceOf(LIST)
                .singleElement(MAP).containsEntry("field", "features.age");
    }

    @Test
    void otherErrorsAreProblemDetails() {
        var oversized = new PredictionRequest().putFeaturesItem("sex", "x".repeat(1 << 20));
        assertProblem(() -> models.getModel("absent", null), 404, "MODEL_NOT_FOUND");
        assertProblem(() -> models.getModel(MODEL, 999), 404, "VERSION_NOT_FOUND");
        assertProblem(() -> models.getModel(MODEL, -1), 400, "INVALID_QUERY");
        assertProblem(() -> risks.predict(MODEL, oversized, null), 413, "BODY_TOO_LARGE");
    }

    @Test
    void aMissingOrWrongKeyIsRefused() {
        var request = new PredictionRequest().features(example);
        for (String key : List.of("", "wrong")) {
            var refused = new RiskApi(RiskService.client(URL, key));
            assertProblem(() -> refused.predict(MODEL, request, null), 401, "UNAUTHORIZED");
        }
    }

    @Test
    void theKeyWorksAsABearerToken() {
        var bearer = RiskService.client(URL, "");
        bearer.setBearerToken(KEY);
        assertThat(new ModelsApi(bearer).getModel(MODEL, null).getModel()).isEqualTo(card.getModel());
    }

    @Test
    void unknownMembersInAnAnswerAreIgnored() throws Exception {
        ObjectNode later = JsonMapper.shared().valueToTree(prediction);
        later.putObject("added").put("nested", 1);
        ((ObjectNode) later.at("/outcomes/0")).put("added", true);
        try (var service = new CannedService()) {
            service.answer(200, Map.of("Content-Type", "application/json"), later.toString());
            var answer = new RiskApi(RiskService.client(service.url(), ""))
                    .predict(MODEL, new PredictionRequest(), null);
            assertThat(answer).isEqualTo(prediction);
        }
    }

    private static ProblemDetail assertProblem(ThrowingCallable call, int status, String code) {
        var failure = catchThrowableOfType(RestClientResponseException.class, call);
        var problem = failure.getResponseBodyAs(ProblemDetail.class);
        assertThat(problem.getStatus()).isEqualTo(status);
        assertThat(problem.getDetail()).isNotBlank();
        assertThat(problem.getProperties()).containsEntry("code", code).containsKey("requestId");
        return problem;
    }
}
