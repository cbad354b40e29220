package example.backend;

import java.util.List;
import org.springframework.http.HttpStatus;
import org.springframework.web.bind.annotation.GetMapping;
import org.springframework.web.bind.annotation.PathVariable;
import org.springframework.web.bind.annotation.PostMapping;
import org.springframework.web.bind.annotation.RequestMapping;
import org.springframework.web.bind.annotation.RequestParam;
import org.springframework.web.bind.annotation.ResponseStatus;
import org.springframework.web.bind.annotation.RestController;
import tools.jackson.databind.JsonNode;

@RestController
@RequestMapping("/patients/{patientId}/admissions/{admissionId}/assessments")
class AssessmentController {

    private final PatientRepository patients;
    private final Assessor assessor;
    private final AssessmentRepository assessments;

    AssessmentController(PatientRepository patients, Assessor assessor, AssessmentRepository assessments) {
        this.patients = patients;
        this.assessor = assessor;
        this.assessments = assessments;
    }

    @PostMapping
    @ResponseStatus(HttpStatus.CREATED)
    Assessment assess(@PathVariable String patientId, @PathVariable String admissionId,
            @RequestParam(defaultValue = "${risk.model}") String model,
            @RequestParam(required = false) String outcome) {
        var assessment = assessor.assess(patients.get(patientId), admissionId, model, outcome);
        assessments.save(patientId, admissionId, assessment);
        return assessment;
    }

    @GetMapping
    List<JsonNode> list(@PathVariable String patientId, @PathVariable String admissionId) {
        return assessments.list(patientId, patients.get(patientId).admission(admissionId).id());
    }
}
