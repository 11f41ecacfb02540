public class TotalTest {
    @org.junit.Test
    public void adds() {
        org.junit.Assert.assertEquals(5, Total.of(2, 3));
    }
}
