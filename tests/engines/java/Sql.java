import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import scala.jdk.javaapi.CollectionConverters;

/** Runs each line of standard input in Spark, and answers with a line of JSON. Settings are system properties. */
public class Sql {
  public static void main(String[] arguments) throws Exception {
    SparkSession spark = SparkSession.builder().master("local[1]").getOrCreate();
    BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = lines.readLine()) != null; ) {
      try {
        Dataset<Row> rows = spark.sql(line);
        System.out.println(line.startsWith("/* files */") ? plannedFiles(rows) : rows.toJSON().collectAsList());
      } catch (Exception error) {
        error.printStackTrace();
        System.out.println(new com.fasterxml.jackson.databind.ObjectMapper().writeValueAsString(Map.of("error", "" + error)));
      }
    }
  }

  static Object plannedFiles(Dataset<Row> rows) {
    rows.collectAsList();
    var scan = CollectionConverters.asJava(rows.queryExecution().executedPlan().collectLeaves()).get(0);
    return scan.metrics().apply("resultDataFiles").value();
  }
}
