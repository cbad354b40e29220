package example.backend;

import static example.backend.Backend.json;
import static example.backend.Backend.newPatient;
import static example.backend.RiskService.KEY;
import static example.backend.RiskService.URL;
import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.function.IntFunction;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AutoClose;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.springframework.http.HttpMethod;
import tools.jackson.databind.JsonNode;

class RecordsIT {

    @TempDir
    static Path folder;
    @AutoClose
    static Backend backend;

    private final String patient = newPatient();
    private final String admission = backend.admit(patient, "a-1", "2026-03-01T08:00:00Z");

    @BeforeAll
    static void start() {
        backend = new Backend(folder, URL, KEY);
    }

    @Test
    void everySectionIsKept() {
        var names = List.of("basic-information", "history", "laboratory", "follow-up", "echo", "angiography");
        names.forEach(name -> backend.enter(admission, name, "{\"%s'\": {\"value\": 1}}".formatted(name)).expect(200));
        assertThat(sections().propertyNames()).containsExactlyElementsOf(names);
        assertThat(sections().get("echo")).isEqualTo(json("{\"echo'\": {\"value\": 1}}"));
    }

    @Test
    void aLaterEntryReplacesValueAndUnitTogetherClearsNullsAndKeepsTheRest() {
        backend.enter(admission, "laboratory", """
                {"creatinine": {"value": 97, "unit": "umol/L"}, "hba1c": {"value": 7.1, "unit": "%"},
                 "albumin": {"value": 40, "unit": "g/L"}}""").expect(200);
        backend.enter(admission, "laboratory", """
                {"creatinine": {"value": 1.1}, "albumin": null}""").expect(200);
        assertThat(sections()).isEqualTo(json("""
                {"laboratory": {"creatinine": {"value": 1.1}, "hba1c": {"value": 7.1, "unit": "%"}}}"""));
    }

    @Test
    void aCorrectedTimeKeepsTheValuesAndReordersTheAdmissions() {
        backend.enter(admission, "history", "{\"diabetes\": {\"value\": true}}").expect(200);
        backend.admit(patient, "a-2", "2026-04-01T08:00:00Z");
        backend.admit(patient, "a-1", "2026-05-01T10:00:00+02:00");
        assertThat(backend.get(patient).expect(200).get("admissions")).isEqualTo(json("""
                [{"id": "a-2", "admittedAt": "2026-04-01T08:00:00Z", "sections": {}},
                 {"id": "a-1", "admittedAt": "2026-05-01T08:00:00Z",
                  "sections": {"history": {"diabetes": {"value": true}}}}]"""));
    }

    @Test
    void aNameInAnotherSectionRefusesTheWholeEntry() {
        backend.enter(admission, "history", "{\"diabetes\": {\"value\": true}}").expect(200);
        var problem = backend.enter(admission, "follow-up", """
                {"death": {"value": false}, "diabetes": {"value": false}}""").expect(409);
        assertThat(problem.at("/errors/0/field").asString()).isEqualTo("diabetes");
        assertThat(sections()).isEqualTo(json("{\"history\": {\"diabetes\": {\"value\": true}}}"));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            400 | {"weight": 64}
            400 | {"weight": {"value": 141, "units": "[lb_av]"}}
            400 | {"weight": {"value": 64}, "weight": {"value": 46}}
            400 | null
            422 | {"weight": {"unit": "kg"}}
            422 | {"weight": {"value": [64]}}
            422 | {"weight": {"value": 1e999}}
            422 | {"": {"value": 64}}""")
    void anUnclearEntryIsRefused(int status, String entry) {
        backend.enter(admission, "basic-information", entry).expect(status);
        assertThat(sections()).isEmpty();
    }

    @ParameterizedTest
    @CsvSource({"20260301", "null", "\"2026-03-01T08:00:00\""})
    void anUnclearTimeIsRefused(String time) {
        var problem = backend.send(HttpMethod.PUT, admission, "{\"admittedAt\": " + time + "}").expect(422);
        assertThat(problem.at("/errors/0/code").asString()).isEqualTo("INVALID_TIME");
    }

    @Test
    void whatDoesNotExistIsNotFound() {
        backend.get(newPatient()).expect(404);
        backend.enter(admission, "radiology", "{}").expect(404);
        backend.enter(patient + "/admissions/a-9", "echo", "{\"lvef\": {\"value\": 40}}").expect(404);
        backend.assess(patient + "/admissions/a-9").expect(404);
    }

    @Test
    void concurrentEntriesAreAllKept() throws Exception {
        var statuses = concurrently(16, i -> backend.enter(admission, "laboratory", """
                {"own%d": {"value": 1}, "shared": {"value": %d, "unit": "u%d"}}""".formatted(i, i, i)));
        assertThat(statuses).containsOnly(200);
        var laboratory = sections().get("laboratory");
        assertThat(laboratory).hasSize(17);
        assertThat(laboratory.at("/shared/unit").asString()).isEqualTo("u" + laboratory.at("/shared/value"));
    }

    @Test
    void oneOfTwoSectionsWinsARaceForAName() throws Exception {
        var statuses = concurrently(16, i ->
                backend.enter(admission, i % 2 == 0 ? "echo" : "angiography", "{\"lvef\": {\"value\": 40}}"));
        assertThat(statuses).containsOnly(200, 409).filteredOn(status -> status == 200).hasSize(8);
        assertThat(sections()).hasSize(1);
    }

    @Test
    void recordsAndAssessmentsSurviveARestart() {
        String assessed = backend.admitWithPresentation(patient);
        var assessment = backend.assess(assessed).expect(201);
        var record = backend.get(patient).expect(200);
        backend.close();
        start();
        assertThat(backend.get(patient).expect(200)).isEqualTo(record);
        assertThat(backend.get(assessed + "/assessments").expect(200)).containsExactly(assessment);
    }

    private JsonNode sections() {
        return backend.get(patient).expect(200).at("/admissions/0/sections");
    }

    private static List<Integer> concurrently(int count, IntFunction<Backend.Reply> call) throws Exception {
        var threads = Executors.newFixedThreadPool(count);
        try {
            var calls = IntStream.range(0, count).<Callable<Integer>>mapToObj(i -> () -> call.apply(i).status());
            var statuses = new ArrayList<Integer>();
            for (var future : threads.invokeAll(calls.toList())) {
                statuses.add(future.get());
            }
            return statuses;
        } finally {
            threads.shutdown();
        }
    }
}
